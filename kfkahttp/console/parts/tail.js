// The newest messages, live. However fast they come, the page is drawn a few times a second.
import {useEffect, useState} from './preact.js';
import {headers, noteUnauthorized} from './api.js';
import {previewOf} from './payload.js';
import {follow} from '../v1/client.js';

export const pageSize = 50;
const drawInterval = 250;

/** Keeps only what a table shows of a message. */
export const rowOf = msg => ({seq: msg.seq, time: msg.time, topic: msg.topic, key: msg.key, type: msg.type, preview: previewOf(msg)});

const resetReasons = {
  history_lost: 'Some messages expired before they could be shown.',
  unknown_position: 'The log has been restored or replaced, so this starts afresh.',
};

/**
 * Returns the rows, newest first, and the state of the stream. While isHeld() the rows stand still,
 * and held counts the messages that have come since. A query of null follows nothing.
 */
export function useTail(query, isHeld) {
  const [shown, setShown] = useState({});
  useEffect(() => {
    if (query === null) return;
    const tail = {query, rows: [], held: 0};
    let newest = [];
    let hasChanged = false;
    const stream = follow(`${query}&rewind=${pageSize}`, {
      headers,
      onMessage(msg) {
        newest.push(rowOf(msg));
        if (newest.length > 2 * pageSize) newest = newest.slice(-pageSize);
        tail.held++;
        hasChanged = true;
        if (tail.held === 1 && tail.rows.length === 0) setTimeout(draw, 20);
      },
      onReset(reason) {
        newest = [];
        Object.assign(tail, {rows: [], notice: resetReasons[reason]});
        hasChanged = true;
      },
      onState(state, refusal) {
        if (refusal?.status === 401) noteUnauthorized();
        Object.assign(tail, {state, refusal});
        hasChanged = true;
      },
    });
    function draw() {
      if (tail.held > 0 && (!isHeld() || tail.rows.length === 0)) {
        Object.assign(tail, {rows: newest.slice(-pageSize).reverse(), held: 0});
        hasChanged = true;
      }
      if (hasChanged) setShown({...tail});
      hasChanged = false;
    }
    const drawing = setInterval(draw, drawInterval);
    return () => {
      stream.close();
      clearInterval(drawing);
      setShown({});
    };
  }, [query]);
  return shown.query === query ? shown : {rows: [], held: 0, state: 'connecting'};
}
