// Requests to the API, with the operator's token.
import {request} from '../v1/client.js';

// Storage, unlike a cookie, is apart for each port. The path keeps servers behind one proxy apart.
const tokenKey = 'kfka token for ' + new URL('..', import.meta.url).pathname;
const token = localStorage.getItem(tokenKey);
const timeout = 35_000; // a little over the server's own
const events = new EventTarget();

export const headers = token ? {Authorization: 'Bearer ' + token} : {};

export const hasToken = () => token !== null;

export function signIn(newToken) {
  localStorage.setItem(tokenKey, newToken);
  location.reload();
}

export function signOut() {
  localStorage.removeItem(tokenKey);
  sessionStorage.clear();
  location.reload();
}

// Signing in or out holds for every tab.
addEventListener('storage', event => {
  if (event.key !== tokenKey) return;
  sessionStorage.clear();
  location.reload();
});

export const noteUnauthorized = () => events.dispatchEvent(new Event('unauthorized'));

export const onUnauthorized = listener => events.addEventListener('unauthorized', listener);

/** Returns the answer's JSON, or undefined if it has none. */
export async function call(method, path, params, signal) {
  const signals = [AbortSignal.timeout(timeout), signal].filter(Boolean);
  try {
    const response = await request(`${path}?${new URLSearchParams(params)}`, {method, headers, signal: AbortSignal.any(signals)});
    return response.status === 204 ? undefined : await response.json();
  } catch (error) {
    if (error.status === 401 && path !== 'grant') noteUnauthorized();
    if (error.name === 'TimeoutError') throw new Error('the server has not answered');
    if (error instanceof TypeError) throw new Error('the server cannot be reached');
    throw error;
  }
}

export const get = (path, params, signal) => call('GET', path, params, signal);
