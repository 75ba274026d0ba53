openapi: 3.0.3
info:
  title: kfka
  version: "1"
  description: >-
    An event log over HTTP. An unknown query parameter is a 400; access_token is left to the server's authorization.
    Every GET can also be a HEAD.


    All requests share one budget of memory, 256 MiB by default, for bodies, decoded messages, history that is being
    read, and output that waits for its client, beyond 64 KiB for each request. When it is full, pages get shorter, and
    large requests wait for up to 5 seconds and then get 503 with Retry-After; a stream ends instead, to be resumed.
    A client is cut off if it moves less than 64 KiB in 30 seconds, or in 2 seconds while others wait for its memory.
security: [{bearer: []}, {cookie: []}, {}]
paths:
  /v1/messages:
    post:
      summary: Publish one message, an array of them, or JSON Lines; all or nothing
      requestBody: &batch
        required: true
        content:
          application/json:
            schema:
              oneOf:
                - $ref: "#/components/schemas/NewMessage"
                - {type: array, maxItems: 10000, items: {$ref: "#/components/schemas/NewMessage"}}
          application/jsonl:
            schema: {type: string}
      responses: &receipts
        "200":
          description: Committed, now or by an earlier request with the same ids
          content:
            application/json:
              schema:
                type: object
                required: [messages]
                additionalProperties: false
                properties:
                  messages:
                    type: array
                    items:
                      type: object
                      required: [id, time]
                      additionalProperties: false
                      properties:
                        seq: {type: integer, format: int64, description: Absent only while it is scheduled}
                        id: {type: string}
                        time: {type: string, format: date-time}
                        duplicate: {type: boolean, description: An earlier request has stored this id}
        "400": {$ref: "#/components/responses/Problem"}
        "401": {$ref: "#/components/responses/Problem"}
        "403": {$ref: "#/components/responses/Problem"}
        "408": {$ref: "#/components/responses/Problem"}
        "409": {$ref: "#/components/responses/Problem"}
        "413": {$ref: "#/components/responses/Problem"}
        5XX: {$ref: "#/components/responses/Problem"}
    get:
      summary: A page of history, oldest first; from the oldest message unless a start position or before is given
      parameters:
        - $ref: "#/components/parameters/topic"
        - $ref: "#/components/parameters/topic_prefix"
        - $ref: "#/components/parameters/key"
        - $ref: "#/components/parameters/type"
        - $ref: "#/components/parameters/property"
        - $ref: "#/components/parameters/rewind"
        - $ref: "#/components/parameters/after"
        - $ref: "#/components/parameters/last_seen_id"
        - $ref: "#/components/parameters/since"
        - $ref: "#/components/parameters/latest"
        - {name: before, in: query, description: Page backwards from this seq; 0 is the newest, schema: {type: integer, format: int64, minimum: 0}}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 100}}
      responses:
        "200":
          description: The page
          content:
            application/json:
              schema:
                type: object
                required: [messages]
                additionalProperties: false
                properties:
                  messages: {type: array, items: {$ref: "#/components/schemas/Message"}}
                  cursor: {type: string, description: "Forwards: pass it as after, here or to a stream"}
                  more: {type: boolean, description: "Forwards: whether further messages match"}
                  before: {type: integer, format: int64, description: "Backwards: pass it as before; absent at the end"}
        "400": {$ref: "#/components/responses/Problem"}
        "401": {$ref: "#/components/responses/Problem"}
        "403": {$ref: "#/components/responses/Problem"}
        "404": {$ref: "#/components/responses/Problem"}
        "410": {$ref: "#/components/responses/Problem"}
        "414": {$ref: "#/components/responses/Problem"}
        5XX: {$ref: "#/components/responses/Problem"}
  /v1/message:
    get:
      summary: One message, by its ID or its Seq
      parameters:
        - {name: id, in: query, schema: {type: string}}
        - {name: seq, in: query, schema: {type: integer, format: int64}}
      responses:
        "200":
          description: The message
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Message"
        default: {$ref: "#/components/responses/Problem"}
  /v1/topics:
    get:
      summary: A page of the topics, by name. Only messages that the client may read count.
      parameters:
        - $ref: "#/components/parameters/topic"
        - $ref: "#/components/parameters/topic_prefix"
        - $ref: "#/components/parameters/key"
        - $ref: "#/components/parameters/type"
        - $ref: "#/components/parameters/property"
        - {name: search, in: query, description: "A part of the name, in any letter case", schema: {type: string}}
        - {name: after_topic, in: query, description: The last name of the page before, schema: {type: string}}
        - {name: exact, in: query, description: Estimate nothing, schema: {type: boolean}}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 100}}
      responses:
        "200":
          description: The page
          content:
            application/json:
              schema:
                type: object
                required: [topics, more]
                additionalProperties: false
                properties:
                  topics:
                    type: array
                    items:
                      type: object
                      required: [name, count, bytes, estimated, last_seq, compacted]
                      additionalProperties: false
                      properties:
                        name: {type: string}
                        count: {type: integer, format: int64}
                        bytes: {type: integer, format: int64}
                        estimated: {type: boolean, description: Whether count and bytes come from a sample}
                        last_seq: {type: integer, format: int64}
                        last_time: {type: string, format: date-time}
                        max_age: {type: string, description: "As in 3d; absent without a limit"}
                        compacted: {type: boolean}
                  more: {type: boolean}
        default: {$ref: "#/components/responses/Problem"}
  /v1/rejected:
    get:
      summary: A page of the messages of transactions, and the scheduled ones, that could not enter the log
      parameters:
        - $ref: "#/components/parameters/topic"
        - $ref: "#/components/parameters/topic_prefix"
        - $ref: "#/components/parameters/key"
        - $ref: "#/components/parameters/type"
        - $ref: "#/components/parameters/property"
        - {name: after, in: query, description: The last number of the page before, schema: {type: integer, format: int64}}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 100}}
      responses:
        "200":
          description: The page
          content:
            application/json:
              schema:
                type: object
                required: [messages, more]
                additionalProperties: false
                properties:
                  messages: {type: array, items: {$ref: "#/components/schemas/RejectedMessage"}}
                  more: {type: boolean}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      summary: Discard a rejected message that the client may publish
      parameters:
        - {name: number, in: query, required: true, schema: {type: integer, format: int64}}
      responses:
        "204": {description: It is gone}
        default: {$ref: "#/components/responses/Problem"}
  /v1/version:
    get:
      summary: A key's version, for a client that may read every message of the key
      parameters:
        - {name: topic, in: query, required: true, schema: {type: string}}
        - {name: key, in: query, required: true, schema: {type: string}}
      responses:
        "200":
          description: The version, which is 0 if the key has none
          content:
            application/json:
              schema:
                type: object
                required: [version]
                additionalProperties: false
                properties:
                  version: {type: integer, format: int64}
        default: {$ref: "#/components/responses/Problem"}
  /v1/scheduled:
    post:
      summary: Schedule messages, which may have no version; all or nothing
      parameters:
        - {name: due, in: query, required: true, description: "A time in RFC 3339, or a duration from now such as 15m", schema: {type: string}}
      requestBody: *batch
      responses: *receipts
    get:
      summary: A page of the scheduled messages, in the order in which they will enter the log
      parameters:
        - $ref: "#/components/parameters/topic"
        - $ref: "#/components/parameters/topic_prefix"
        - $ref: "#/components/parameters/key"
        - $ref: "#/components/parameters/type"
        - $ref: "#/components/parameters/property"
        - {name: cursor, in: query, description: Go on after an earlier page, schema: {type: string}}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 100}}
      responses:
        "200":
          description: The page
          content:
            application/json:
              schema:
                type: object
                required: [messages]
                additionalProperties: false
                properties:
                  messages: {type: array, items: {$ref: "#/components/schemas/ScheduledMessage"}}
                  cursor: {type: string, description: Absent at the end}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      summary: Cancel a scheduled message that the client may publish
      parameters:
        - {name: id, in: query, required: true, schema: {type: string}}
      responses:
        "204": {description: It will not enter the log}
        default: {$ref: "#/components/responses/Problem"}
  /v1/erase:
    post:
      summary: Erase the messages that match both the filter and the grant; a filter is required
      parameters:
        - $ref: "#/components/parameters/topic"
        - $ref: "#/components/parameters/topic_prefix"
        - $ref: "#/components/parameters/key"
        - $ref: "#/components/parameters/type"
        - $ref: "#/components/parameters/property"
        - $ref: "#/components/parameters/dry_run"
      responses:
        "200":
          description: The number of messages. After any other answer, ask again.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                properties:
                  erased: {type: integer, format: int64}
                  matches: {type: integer, format: int64, description: In place of erased in a dry run}
        default: {$ref: "#/components/responses/Problem"}
  /v1/retention:
    get:
      summary: The log's retention policy, for administrators
      responses:
        "200":
          description: The policy
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Policy"}
        default: {$ref: "#/components/responses/Problem"}
    put:
      summary: Replace the log's retention policy, for operators
      parameters:
        - $ref: "#/components/parameters/dry_run"
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Policy"}
      responses:
        "200":
          description: The policy or, in a dry run, what it would take from the log
          content:
            application/json:
              schema:
                oneOf:
                  - $ref: "#/components/schemas/Policy"
                  - type: object
                    required: [count, expired, superseded, tombstones]
                    additionalProperties: false
                    properties:
                      count: {type: integer, format: int64, description: The messages that the log holds}
                      expired: {type: integer, format: int64}
                      superseded: {type: integer, format: int64}
                      tombstones: {type: integer, format: int64}
        default: {$ref: "#/components/responses/Problem"}
  /v1/stream:
    get:
      summary: Server-sent events
      parameters: &streamParameters
        - $ref: "#/components/parameters/topic"
        - $ref: "#/components/parameters/topic_prefix"
        - $ref: "#/components/parameters/key"
        - $ref: "#/components/parameters/type"
        - $ref: "#/components/parameters/property"
        - $ref: "#/components/parameters/rewind"
        - $ref: "#/components/parameters/after"
        - $ref: "#/components/parameters/last_seen_id"
        - $ref: "#/components/parameters/since"
        - $ref: "#/components/parameters/latest"
        - {name: Last-Event-ID, in: header, description: A cursor or a message's id; overrides the start position, schema: {type: string}}
      responses:
        "200":
          description: >-
            Unnamed events whose data is a Message, heartbeat events whose data is {}, and reset events whose data has
            a reason, history_lost or unknown_position. Each id is a cursor. During passing trouble the stream ends at once.
          content:
            text/event-stream:
              schema: {type: string}
        4XX: {$ref: "#/components/responses/Problem"}
  /v1/ws:
    get:
      summary: The same stream over WebSocket
      parameters: *streamParameters
      responses:
        "101":
          description: Text messages with event (message, reset or heartbeat), cursor and, but for a heartbeat, data.
        4XX: {$ref: "#/components/responses/Problem"}
        5XX: {$ref: "#/components/responses/Problem"}
  /v1/stats:
    get:
      summary: Figures of the whole log, for administrators
      responses:
        "200":
          description: The figures
          content:
            application/json:
              schema:
                type: object
                required: [count, bytes, first_seq, last_seq]
                additionalProperties: false
                properties:
                  count: {type: integer, format: int64}
                  bytes: {type: integer, format: int64}
                  first_seq: {type: integer, format: int64}
                  last_seq: {type: integer, format: int64}
        default: {$ref: "#/components/responses/Problem"}
  /v1/rate:
    get:
      summary: The rate of publishing over 30 intervals, oldest first and as far back as the log reaches, for administrators
      parameters:
        - {name: period, in: query, description: "How far back, from 1m to 365d", schema: {type: string, default: 1h}}
      responses:
        "200":
          description: The intervals
          content:
            application/json:
              schema:
                type: object
                required: [intervals]
                additionalProperties: false
                properties:
                  intervals:
                    type: array
                    items:
                      type: object
                      required: [end, per_second]
                      additionalProperties: false
                      properties:
                        end: {type: string, format: date-time}
                        per_second: {type: number}
        default: {$ref: "#/components/responses/Problem"}
  /v1/doctor:
    get:
      summary: What needs attention, for administrators
      responses:
        "200":
          description: The findings
          content:
            application/json:
              schema:
                type: object
                required: [findings]
                additionalProperties: false
                properties:
                  findings:
                    type: array
                    items:
                      type: object
                      required: [check, value, ok]
                      additionalProperties: false
                      properties:
                        check: {type: string}
                        value: {type: string}
                        ok: {type: boolean}
                        advice: {type: string}
                        consumer: {type: string}
        default: {$ref: "#/components/responses/Problem"}
  /v1/grant:
    get:
      summary: What the client may do
      responses:
        "200":
          description: The grant, without its filters
          content:
            application/json:
              schema:
                type: object
                required: [read, read_all, publish, erase, admin, operate, consumers]
                additionalProperties: false
                properties:
                  read: {type: boolean}
                  read_all: {type: boolean}
                  publish: {type: boolean}
                  erase: {type: boolean}
                  admin: {type: boolean}
                  operate: {type: boolean}
                  consumers: {type: array, items: {type: string}}
                  expires: {type: string, format: date-time}
        default: {$ref: "#/components/responses/Problem"}
  /v1/consumers:
    get:
      summary: The durable consumers, for administrators
      responses:
        "200":
          description: The consumers
          content:
            application/json:
              schema:
                type: object
                required: [consumers]
                additionalProperties: false
                properties:
                  consumers:
                    type: array
                    items:
                      type: object
                      required: [name, filter, partitions, members, position, lag, estimated, oldest_seconds, failing, dead_letters, paused, lost]
                      additionalProperties: false
                      properties: &consumerFields
                        name: {type: string}
                        filter: {type: string}
                        partitions: {type: integer}
                        members: {type: integer}
                        position: {type: integer, format: int64}
                        lag: {type: integer, format: int64, description: The matches that it has yet to finish}
                        estimated: {type: boolean, description: Whether lag is an estimate}
                        oldest_seconds: {type: number, description: The age of the oldest of them}
                        failing: {type: integer}
                        dead_letters: {type: integer, format: int64}
                        paused: {type: boolean}
                        lost: {type: boolean}
        default: {$ref: "#/components/responses/Problem"}
  /v1/consumer:
    get:
      summary: One consumer in detail, for its workers and for administrators who may read everything
      parameters:
        - $ref: "#/components/parameters/name"
      responses:
        "200":
          description: The consumer
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                properties:
                  <<: *consumerFields
                  partitioner: {type: string}
                  processes:
                    type: array
                    items:
                      type: object
                      additionalProperties: false
                      properties:
                        id: {type: string}
                        partitions: {type: integer}
                        state: {type: string, enum: [ready, stalled, leaving, standby]}
                  stuck:
                    description: The messages that hold their keys up, oldest first and up to 1,000
                    type: array
                    items:
                      type: object
                      additionalProperties: false
                      properties:
                        seq: {type: integer, format: int64}
                        id: {type: string}
                        topic: {type: string}
                        key: {type: string, description: The partitioner's}
                        tries: {type: integer}
                        last_error: {type: string}
                        next_try: {type: string, format: date-time, description: Absent while a worker has it}
                        since: {type: string, format: date-time}
        default: {$ref: "#/components/responses/Problem"}
    put:
      summary: Create a consumer, for operators. Only a new one takes the start position; without any it starts with the oldest message.
      parameters:
        - $ref: "#/components/parameters/name"
        - $ref: "#/components/parameters/topic"
        - $ref: "#/components/parameters/topic_prefix"
        - $ref: "#/components/parameters/key"
        - $ref: "#/components/parameters/type"
        - $ref: "#/components/parameters/property"
        - $ref: "#/components/parameters/rewind"
        - $ref: "#/components/parameters/after"
        - $ref: "#/components/parameters/last_seen_id"
        - $ref: "#/components/parameters/since"
        - $ref: "#/components/parameters/latest"
        - {name: partition_by, in: query, description: "key, topic, round-robin or property.NAME", schema: {type: string}}
        - {name: partitions, in: query, schema: {type: integer, minimum: 1, maximum: 256}}
        - {name: redefine, in: query, description: Replace a definition that differs, schema: {type: boolean}}
      responses: &done
        "204": {description: Done}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      summary: Delete a consumer with its dead letters, for operators
      parameters: &onlyName
        - $ref: "#/components/parameters/name"
      responses: *done
  /v1/consumer/pause:
    post: {summary: "Hand out no more messages, for operators", parameters: *onlyName, responses: *done}
  /v1/consumer/resume:
    post: {summary: "End a pause, for operators", parameters: *onlyName, responses: *done}
  /v1/consumer/seek:
    post:
      summary: Move a consumer to a start position, for operators
      parameters:
        - $ref: "#/components/parameters/name"
        - $ref: "#/components/parameters/rewind"
        - $ref: "#/components/parameters/after"
        - $ref: "#/components/parameters/last_seen_id"
        - $ref: "#/components/parameters/since"
        - $ref: "#/components/parameters/latest"
        - $ref: "#/components/parameters/dry_run"
        - {name: from_start, in: query, schema: {type: boolean}}
        - {name: end, in: query, description: Skip everything published so far, schema: {type: boolean}}
      responses:
        <<: *done
        "200":
          description: What it would do, in a dry run
          content:
            application/json:
              schema:
                type: object
                required: [repeated, skipped]
                additionalProperties: false
                properties:
                  repeated: {type: integer, format: int64, description: Finished messages that would come again}
                  skipped: {type: integer, format: int64, description: Unfinished messages that would not come}
  /v1/consumer/skip:
    post:
      summary: Go on without one unfinished message, for operators
      parameters:
        - $ref: "#/components/parameters/name"
        - {name: seq, in: query, required: true, schema: {type: integer, format: int64}}
      responses: *done
  /v1/consumer/retry:
    post:
      summary: Try failing messages again now, for operators
      parameters: &someMessages
        - $ref: "#/components/parameters/name"
        - {name: seq, in: query, explode: false, schema: {type: array, items: {type: integer, format: int64}}}
        - {name: all, in: query, description: In place of seq, schema: {type: boolean}}
      responses: &counted
        "200":
          description: The number of messages
          content:
            application/json:
              schema: {type: object, required: [count], additionalProperties: false, properties: {count: {type: integer}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/consumer/redrive:
    post: {summary: "Give a consumer dead letters again, for operators", parameters: *someMessages, responses: *counted}
  /v1/consumer/discard:
    post: {summary: "Delete dead letters, for operators", parameters: *someMessages, responses: *counted}
  /v1/consumer/dead:
    get:
      summary: A page of a consumer's dead letters, for its workers and for administrators who may read everything
      parameters:
        - $ref: "#/components/parameters/name"
        - {name: after, in: query, description: The last seq of the page before, schema: {type: integer, format: int64}}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 100}}
      responses:
        "200":
          description: The page
          content:
            application/json:
              schema:
                type: object
                required: [messages, more]
                additionalProperties: false
                properties:
                  messages: {type: array, items: {$ref: "#/components/schemas/DeadLetter"}}
                  more: {type: boolean}
        default: {$ref: "#/components/responses/Problem"}
  /v1/consumer/fetch:
    post:
      summary: Lease messages of different keys to a worker. One that is not settled in time comes again.
      parameters:
        - $ref: "#/components/parameters/name"
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 100}}
        - {name: wait, in: query, description: "How long to wait if there are none, up to 1m", schema: {type: string, default: 0s}}
        - {name: lease, in: query, description: "How long the worker has, up to 12h", schema: {type: string, default: 30s}}
      responses:
        "200":
          description: The messages, perhaps none
          content:
            application/json:
              schema:
                type: object
                required: [messages]
                additionalProperties: false
                properties:
                  messages: {type: array, items: {$ref: "#/components/schemas/LeasedMessage"}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/consumer/settle:
    post:
      summary: Acknowledge, fail or extend up to 1,000 leased messages, through any replica
      parameters: *onlyName
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                ack: {type: array, items: {type: string}, description: Receipts}
                fail:
                  type: array
                  items:
                    type: object
                    required: [receipt]
                    additionalProperties: false
                    properties:
                      receipt: {type: string}
                      error: {type: string}
                      permanent: {type: boolean, description: Make it a dead letter}
                      retry_after: {type: string, description: "A duration such as 10s; this counts as no try"}
                extend:
                  type: array
                  items:
                    type: object
                    required: [receipt, lease]
                    additionalProperties: false
                    properties:
                      receipt: {type: string}
                      lease: {type: string, description: "A duration from now, up to 12h"}
      responses:
        "200":
          description: Stored, but for the stale receipts
          content:
            application/json:
              schema:
                type: object
                required: [stale]
                additionalProperties: false
                properties:
                  stale: {type: array, items: {type: string}, description: "Their messages have been settled, leased again or removed"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/client.js:
    get:
      summary: A JavaScript module that follows a stream and publishes, through any outage
      security: []
      responses:
        "200": {description: The module}
  /v1/openapi.yaml:
    get:
      summary: This description
      security: []
      responses:
        "200": {description: The description}
components:
  securitySchemes:
    bearer: {type: http, scheme: bearer, bearerFormat: JWT}
    cookie: {type: apiKey, in: cookie, name: kfka_token}
  parameters:
    name: {name: name, in: query, required: true, description: The consumer's, schema: {type: string}}
    topic: {name: topic, in: query, description: Any of these topics or of the prefixes, schema: {type: array, items: {type: string}}}
    topic_prefix: {name: topic_prefix, in: query, schema: {type: array, items: {type: string}}}
    key: {name: key, in: query, description: Any of these keys, schema: {type: array, items: {type: string}}}
    type: {name: type, in: query, description: Any of these types, schema: {type: array, items: {type: string}}}
    property: {name: property.NAME, in: query, description: Any of these values of the property NAME, schema: {type: array, items: {type: string}}}
    rewind: {name: rewind, in: query, description: Start with the last matches, schema: {type: integer, minimum: 0, maximum: 10000}}
    after: {name: after, in: query, description: Start after a seq or a cursor, schema: {type: string}}
    last_seen_id: {name: last_seen_id, in: query, description: Start after the message with this id, schema: {type: string}}
    since: {name: since, in: query, description: "Start at a time in RFC 3339, or a duration ago such as 15m", schema: {type: string}}
    latest: {name: latest, in: query, description: Start with the last match of each key, schema: {type: boolean}}
    dry_run: {name: dry_run, in: query, description: Only count, schema: {type: boolean}}
  responses:
    Problem:
      description: An error, as in RFC 9457
      headers:
        Retry-After: {description: "With 503: the seconds to wait", schema: {type: integer}}
      content:
        application/problem+json:
          schema:
            type: object
            required: [title, status, detail]
            additionalProperties: false
            properties:
              title: {type: string}
              status: {type: integer}
              detail: {type: string}
              resume: {type: string, description: "With 410: the cursor that goes on with what is left"}
              ids: {type: array, items: {type: string}, description: "With 503: the publish may have happened; repeat it with these ids"}
              conflict:
                description: "With 409: a version that does not follow its key's"
                type: object
                required: [topic, key, version]
                additionalProperties: false
                properties:
                  topic: {type: string}
                  key: {type: string}
                  version: {type: integer, format: int64, description: The one that was refused}
                  current: {type: integer, format: int64, description: "The key's, if the client may read every message of the key"}
  schemas:
    Message:
      type: object
      required: [seq, id, topic, type, time, properties]
      additionalProperties: false
      properties: &messageFields
        seq: {type: integer, format: int64}
        due: {type: string, format: date-time, description: In place of seq in a scheduled message}
        id: {type: string}
        topic: {type: string}
        key: {type: string}
        version: {type: integer, format: int64}
        tombstone: {type: boolean}
        type: {type: string}
        time: {type: string, format: date-time}
        properties: {type: object, additionalProperties: {type: string}}
        payload: {type: string}
        payload_base64: {type: string, format: byte, description: In place of payload when the bytes are not UTF-8}
    ScheduledMessage:
      type: object
      required: [due, id, topic, type, time, properties]
      additionalProperties: false
      properties: *messageFields
    LeasedMessage:
      type: object
      required: [receipt, try, seq, id, topic, type, time, properties]
      additionalProperties: false
      properties:
        <<: *messageFields
        receipt: {type: string}
        try: {type: integer, minimum: 1}
    DeadLetter:
      type: object
      required: [tries, error, died, seq, id, topic, type, time, properties]
      additionalProperties: false
      properties:
        <<: *messageFields
        tries: {type: integer}
        error: {type: string}
        died: {type: string, format: date-time}
    RejectedMessage:
      type: object
      required: [number, reason, id, topic, type, time, properties]
      additionalProperties: false
      properties:
        <<: *messageFields
        number: {type: integer, format: int64, description: Its place among the rejected}
        reason: {type: string}
    Policy:
      description: What the log keeps. An absent limit is none. A duration is spelt as in 90m, 72h or 3d.
      type: object
      additionalProperties: false
      properties:
        max_age: {type: string}
        topic_max_age: {type: object, additionalProperties: {type: string}}
        max_count: {type: integer, format: int64}
        max_bytes: {type: integer, format: int64}
        compact: {type: array, items: {type: string}, description: The topics that keep only the last message of each key}
        tombstone_age: {type: string, default: 24h}
        wait_for_consumers: {type: boolean}
        interval: {type: string, default: 10s, description: The time between sweeps}
    NewMessage:
      type: object
      required: [topic]
      additionalProperties: false
      properties:
        seq: {type: integer, description: Ignored}
        id: {type: string, description: "Makes a retry safe. Unless it is a random UUID, it may be stored with a prefix."}
        topic: {type: string}
        key: {type: string}
        version: {type: integer, format: int64, minimum: 0, description: "Unless 0, it must be one more than the key's"}
        tombstone: {type: boolean}
        type: {type: string}
        time: {type: string, format: date-time}
        properties:
          type: object
          additionalProperties: {oneOf: [{type: string}, {type: number}, {type: boolean}]}
        payload: {description: A string is stored as its content; any other JSON as its text}
        payload_base64: {type: string, format: byte}
