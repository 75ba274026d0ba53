// A client of the API that serves this module. It follows a stream and publishes, through any outage.
//
//   import {follow, publish} from './v1/client.js';

const api = new URL('.', import.meta.url);

// All times are in milliseconds.
const publishTimeout = 15_000;
const longestPause = 5000;
const usualHeartbeat = 15_000;

/** An answer in which the API or a proxy refuses a request, so that asking again is useless. */
export class Refusal extends Error {
  constructor(problem) {
    super(problem.detail);
    this.status = problem.status;
    this.problem = problem;
  }
}

/** Returns a successful response. It throws a Refusal, or another error for trouble that may pass. */
export async function request(path, {headers = {}, ...options} = {}) {
  const response = await fetch(new URL(path, api), {credentials: 'include', headers, ...options});
  if (response.ok) return response;
  const isFromAPI = response.headers.get('Content-Type') === 'application/problem+json';
  const {status} = response;
  const problem = isFromAPI ? await response.json() : {status, detail: `the server cannot be reached (a proxy answered ${status})`};
  // A proxy without a route to the server, as during a deploy, may answer 404.
  const mayPass = status >= 500 || status === 408 || status === 429 || status === 404 && !isFromAPI;
  throw mayPass ? new Error(problem.detail) : new Refusal(problem);
}

const sleep = time => new Promise(resolve => setTimeout(resolve, time));

// The spread keeps clients that were cut off together from coming back together.
const backOff = failures => sleep(Math.min(250 * 2 ** failures, longestPause) * (1 + Math.random()) / 2);

/** Returns a random UUID. Unlike crypto.randomUUID, it also works in a page that is not served over TLS. */
export function newID() {
  const digits = [...crypto.getRandomValues(new Uint8Array(32))].map(byte => (byte % 16).toString(16));
  return 'xxxxxxxx-xxxx-4xxx-8xxx-xxxxxxxxxxxx'.replaceAll('x', () => digits.pop());
}

/**
 * Publishes a message once, however often it has to be sent, and returns its receipt.
 * Give the message an id to be safe across a reload too. onDoubt is told of each try without an answer.
 * It throws only a Refusal, whose mayBePublished says that an earlier try may have got through.
 */
export async function publish(message, {headers, onDoubt} = {}) {
  const body = JSON.stringify({...message, id: message.id || newID()});
  for (let failures = 0; ; failures++) {
    try {
      const response = await request('messages', {method: 'POST', body, headers, signal: AbortSignal.timeout(publishTimeout)});
      return (await response.json()).messages[0];
    } catch (error) {
      if (error instanceof Refusal) throw Object.assign(error, {mayBePublished: failures > 0});
      onDoubt?.(error);
      await backOff(failures);
    }
  }
}

/**
 * Follows the stream that a query such as 'topic=chat&rewind=20' asks for, until close is called.
 * onState gets 'connecting', 'live', 'reconnecting', or 'stopped' with a Refusal.
 * onReset gets the reason why messages were missed.
 */
export function follow(query, {onMessage, onReset, onState, headers} = {}) {
  return new Stream(query, {onMessage, onReset, onState, headers});
}

// Over HTTP/1.1 a browser has six connections to a host for all its tabs. So only the newest
// streams stay open, and the others connect for a moment each second.
const lastingStreams = 3;
const turnLength = 200;
const turnPause = 800;
const hasFewConnections = !/^h[23]/.test(performance.getEntriesByType('navigation')[0]?.nextHopProtocol);

class Stream {
  #query;
  #handlers;
  #state;
  #cursor = '';
  #heartbeat = usualHeartbeat;
  #connection;
  #isClosed = false;

  #id = newID();
  #others = new BroadcastChannel('kfka streams of ' + api.origin);
  #newerStreams = new Set();

  constructor(query, handlers) {
    this.#query = new URLSearchParams(query);
    this.#handlers = handlers;
    this.#others.onmessage = ({data}) => this.#noteOther(data);
    this.#claimConnection();
    addEventListener('focus', this.#claimConnection);
    addEventListener('pagehide', this.#releaseConnection);
    this.#run();
  }

  close() {
    if (this.#isClosed) return;
    this.#isClosed = true;
    this.#connection?.abort();
    removeEventListener('focus', this.#claimConnection);
    removeEventListener('pagehide', this.#releaseConnection);
    this.#releaseConnection();
    this.#others.close();
  }

  #claimConnection = () => {
    this.#newerStreams.clear();
    this.#others.postMessage({id: this.#id, isOpen: true});
  };

  #releaseConnection = () => this.#others.postMessage({id: this.#id, isOpen: false});

  #noteOther({id, isOpen}) {
    if (isOpen) this.#newerStreams.add(id);
    else this.#newerStreams.delete(id);
  }

  get #takesTurns() {
    return hasFewConnections && this.#newerStreams.size >= lastingStreams;
  }

  #setState(state, refusal) {
    if (state === this.#state || this.#isClosed) return;
    this.#state = state;
    this.#tell('onState', state, refusal);
  }

  // A handler's error must not pass for a lost connection.
  #tell(handler, ...values) {
    try {
      this.#handlers[handler]?.(...values);
    } catch (error) {
      reportError(error);
    }
  }

  async #run() {
    this.#setState('connecting');
    for (let failures = 0; !this.#isClosed; failures++) {
      try {
        await this.#takeTurn();
        await sleep(turnPause);
      } catch (error) {
        if (error instanceof Refusal) {
          this.#setState('stopped', error);
          return this.close();
        }
        if (this.#state === 'live') failures = 0;
        this.#setState('reconnecting');
        await backOff(failures);
      }
    }
  }

  // takeTurn reads one connection. It returns if it has given that up for other tabs, and otherwise throws.
  async #takeTurn() {
    const connection = this.#connection = new AbortController();
    const turn = {lastHeard: Date.now(), isLive: false, hasMessage: false, isInLine: false, isOver: false};
    const watch = setInterval(() => {
      // A turn lasts until it has got somewhere, or a large message would never arrive.
      turn.isOver ||= this.#takesTurns && turn.isLive && (turn.hasMessage || !turn.isInLine);
      const isSilent = Date.now() - turn.lastHeard > 1.5 * this.#heartbeat + 2000;
      if (turn.isOver || isSilent) connection.abort();
    }, turnLength);
    try {
      const headers = {...this.#handlers.headers, ...this.#cursor && {'Last-Event-ID': this.#cursor}};
      await this.#read(await request('stream?' + this.#query, {headers, signal: connection.signal}), turn);
    } catch (error) {
      if (!turn.isOver) throw error;
    } finally {
      clearInterval(watch);
    }
  }

  async #read(response, turn) {
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    let unfinishedLine = '';
    let event = {};
    for (;;) {
      const {value, done} = await reader.read();
      if (done) throw new Error('the stream has ended');
      const lines = value.split('\n');
      lines[0] = unfinishedLine + lines[0];
      unfinishedLine = lines.pop();
      for (const line of lines) {
        if (line === '') {
          turn.isLive ||= 'id' in event;
          turn.hasMessage ||= 'id' in event && !event.event;
          this.#dispatch(event);
          event = {};
        } else {
          const colon = line.indexOf(':');
          event[line.slice(0, colon) || 'comment'] = line.slice(colon + ': '.length);
        }
      }
      turn.lastHeard = Date.now();
      turn.isInLine = unfinishedLine !== '';
    }
  }

  #dispatch({id, event, data, comment}) {
    this.#heartbeat = Number(comment?.match(/^a heartbeat every (\d+) ms/)?.[1] ?? this.#heartbeat);
    if (id === undefined || this.#isClosed) return;
    this.#cursor = id;
    this.#setState('live');
    if (event === 'reset') this.#tell('onReset', JSON.parse(data).reason);
    if (event === undefined) this.#tell('onMessage', JSON.parse(data));
  }
}
