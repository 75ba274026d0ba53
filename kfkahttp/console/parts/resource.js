// Data from the server, and how a screen says that it is loading, stale or not to be had.
import {html, useEffect, useState} from './preact.js';
import {Time} from './text.js';

const retryPause = 2000;
const lateAfter = 5000;
// A refresh waits this many times as long as the last one took, so that an open console never burdens the database.
const restFactor = 4;

/**
 * Loads once for each key, and again after a failure that may pass. With `every` it refreshes after that many
 * milliseconds, while the tab is visible. A key of null loads nothing.
 */
export function useResource(key, load, {every} = {}) {
  const [state, setState] = useState({});
  const [reloads, setReloads] = useState(0);
  useEffect(() => {
    if (key === null) return;
    const ended = new AbortController();
    const update = change => ended.signal.aborted || setState(old => ({...old.key === key && old, key, ...change}));
    refresh(load, every, update, ended.signal);
    return () => ended.abort();
  }, [key, reloads]);
  return {...state.key === key && state, reload: () => setReloads(n => n + 1)};
}

/** Marks an error as one after which a resource is not loaded again. */
export const asFinal = error => Object.assign(error, {status: error.status ?? 400});

async function refresh(load, every, update, signal) {
  while (!signal.aborted) {
    const began = Date.now();
    const late = setTimeout(update, lateAfter, {isLate: true});
    let pause = every && retryPause;
    try {
      update({data: await load(signal), updated: new Date(), error: null, isLate: false});
      pause = every && Math.max(every, restFactor * (Date.now() - began));
    } catch (error) {
      const isRefusal = error.status !== undefined;
      update({error, isLate: false, ...isRefusal && {data: undefined}});
      if (!isRefusal) pause = retryPause;
    }
    clearTimeout(late);
    if (!pause) return;
    await new Promise(resolve => setTimeout(resolve, pause));
    if (document.hidden) await new Promise(resolve => document.addEventListener('visibilitychange', resolve, {once: true, signal}));
  }
}

/** Shows what its child, a function, makes of a resource's data. */
export function Loaded({resource, children}) {
  const {data, error, isLate, updated} = resource;
  if (data === undefined && error) {
    return html`<p class="note bad" role="alert">Could not load this: ${error.message}.${error.status ? '' : ' Trying again.'}</p>`;
  }
  if (data === undefined) return html`<p class="note loading" role="status">${isLate ? 'Still loading…' : 'Loading…'}</p>`;
  const trouble = error?.message ?? (isLate && 'the server is slow to answer');
  return html`
    ${trouble && html`<p class="note warn stale" role="status">Stale: ${trouble}. ${updated && html`This is from <${Time} of=${updated} />.`}</p>`}
    ${children(data)}`;
}
