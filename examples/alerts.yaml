# Prometheus alerts for the metrics of kfka serve and package kfkaotel. Every replica reports
# every consumer, so each rule takes the highest value. Fit the times to your own promises.
groups:
  - name: kfka
    rules:
      - alert: KfkaConsumerLost
        expr: max by (kfka_log, messaging_consumer_group_name) (kfka_consumer_lost) == 1
        for: 1m
        labels: {severity: page}
        annotations: {summary: "Eviction has overtaken {{ $labels.messaging_consumer_group_name }}; it stands still until a seek."}
      - alert: KfkaConsumerBehind
        expr: >-
          max by (kfka_log, messaging_consumer_group_name) (kfka_consumer_oldest_age_seconds) > 600
          unless max by (kfka_log, messaging_consumer_group_name) (kfka_consumer_paused) == 1
        for: 5m
        labels: {severity: page}
        annotations: {summary: "A message has waited for {{ $labels.messaging_consumer_group_name }} for over ten minutes."}
      - alert: KfkaConsumerNotRunning
        expr: >-
          max by (kfka_log, messaging_consumer_group_name) (kfka_consumer_members) == 0
          and max by (kfka_log, messaging_consumer_group_name) (kfka_consumer_lag) > 0
        for: 5m
        labels: {severity: page}
        annotations: {summary: "Messages wait, and no process runs {{ $labels.messaging_consumer_group_name }}."}
      - alert: KfkaConsumerFailing
        expr: max by (kfka_log, messaging_consumer_group_name) (kfka_consumer_failing) > 0
        for: 15m
        labels: {severity: ticket}
        annotations: {summary: "Messages of {{ $labels.messaging_consumer_group_name }} keep failing; see kfka consumers describe."}
      - alert: KfkaDeadLetters
        expr: max by (kfka_log, messaging_consumer_group_name) (kfka_consumer_dead_letters) > 0
        labels: {severity: ticket}
        annotations: {summary: "{{ $labels.messaging_consumer_group_name }} has dead letters to redrive or discard."}
