// The whole view is in the URL's fragment, as in #/messages?topic=orders&seq=7.
import {useEffect, useState} from './preact.js';

export function link(screen, params = {}) {
  const query = new URLSearchParams(params).toString();
  return `#/${screen}${query && '?' + query}`;
}

/** Returns the parameters with some replaced, and without those that are set to null. */
export function changed(params, changes) {
  const copy = new URLSearchParams(params);
  for (const [name, value] of Object.entries(changes)) {
    if (value === null) copy.delete(name);
    else copy.set(name, value);
  }
  return copy;
}

export function go(href) {
  location.hash = href;
}

export function useRoute() {
  const [hash, setHash] = useState(location.hash);
  useEffect(() => {
    addEventListener('hashchange', () => setHash(location.hash));
    setHash(location.hash);
  }, []);
  const [, screen, query] = hash.match(/^#?\/?([^?]*)\??(.*)$/s);
  return {screen, params: new URLSearchParams(query)};
}
