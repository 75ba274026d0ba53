// A payload as text, as formatted JSON or as hex, a part at a time, since a browser takes seconds to lay megabytes out.
import {html, useMemo, useState} from './preact.js';
import * as format from './format.js';
import {Lines} from './text.js';

const previewLength = 160;
const partLength = 8192;
const bytesInLine = 8;
const deepestIndent = 30;
const longestIndented = 512 * 1024; // beyond this, indenting would hold the page up

const isBinary = msg => msg.payload_base64 !== undefined;

function bytesOf(msg) {
  if (!isBinary(msg)) return new TextEncoder().encode(msg.payload ?? '');
  return Uint8Array.from(atob(msg.payload_base64), character => character.charCodeAt(0));
}

const hex = (n, digits = 2) => n.toString(16).padStart(digits, '0');

/** Cuts between characters, also where one takes two code units. */
function cut(text, start, end) {
  const boundary = at => text.codePointAt(at - 1) > 0xffff ? at + 1 : at;
  return text.slice(boundary(start), boundary(end));
}

/** Returns the start of a message's payload. The copy lets go of the rest. */
export function previewOf(msg) {
  if (msg.tombstone) return '(tombstone)';
  if (isBinary(msg)) return 'binary: ' + [...bytesOf({payload_base64: msg.payload_base64.slice(0, 24)})].map(byte => hex(byte)).join(' ');
  const text = msg.payload ?? '';
  return text.length > previewLength ? [...cut(text, 0, previewLength), '…'].join('') : text;
}

/** Returns null for what is no JSON, or too long. It moves only white space: parsing would round large numbers and drop repeated names. */
function indented(text) {
  if (text.length > longestIndented) return null;
  try {
    JSON.parse(text);
  } catch {
    return null;
  }
  let depth = 0;
  const lineBreak = () => '\n' + '  '.repeat(Math.min(depth, deepestIndent));
  return text.replace(/"[^"\\]*(?:\\.[^"\\]*)*"|\{\s*\}|\[\s*\]|[{}[\],:]|\s+/g, token => {
    if (token === '{' || token === '[') {
      depth++;
      return token + lineBreak();
    }
    if (token === '}' || token === ']') {
      depth--;
      return lineBreak() + token;
    }
    if (token === ',') return token + lineBreak();
    return token === ':' ? ': ' : token.trim();
  });
}

function hexDump(bytes, start, end) {
  const lines = [];
  for (let at = start; at < Math.min(end, bytes.length); at += bytesInLine) {
    const line = [...bytes.subarray(at, at + bytesInLine)];
    const letters = line.map(byte => byte >= 0x20 && byte < 0x7f ? String.fromCharCode(byte) : '.').join('');
    lines.push(`${hex(at, 6)}  ${line.map(byte => hex(byte)).join(' ').padEnd(3 * bytesInLine)} ${letters}`);
  }
  return lines.join('\n');
}

function download(name, content) {
  const url = URL.createObjectURL(new Blob([content], {type: 'application/octet-stream'}));
  Object.assign(document.createElement('a'), {href: url, download: name}).click();
  setTimeout(URL.revokeObjectURL, 60_000, url);
}

export function Payload({msg}) {
  const bytes = useMemo(() => bytesOf(msg), []);
  const forms = useMemo(() => ({JSON: isBinary(msg) ? null : indented(msg.payload), Text: msg.payload, Hex: bytes}), []);
  const offered = Object.keys(forms).filter(name => forms[name]);
  const [{form, part}, setView] = useState({form: offered[0], part: 0});
  const [copied, setCopied] = useState('');
  if (bytes.length === 0) return html`<h3>Payload</h3><p class="quiet">It is empty.</p>`;

  const parts = Math.ceil(forms[form].length / partLength);
  const text = (form === 'Hex' ? hexDump : cut)(forms[form], part * partLength, (part + 1) * partLength);
  const turn = step => () => setView({form, part: part + step});
  const copy = () => navigator.clipboard.writeText(msg.payload ?? Array.from(bytes, byte => hex(byte)).join(''))
    .then(() => setCopied('Copied.'), () => setCopied('The browser would not copy it.'));
  const fileName = `message-${msg.seq ?? 'payload'}.${isBinary(msg) ? 'bin' : forms.JSON ? 'json' : 'txt'}`;
  return html`
    <h3>Payload <span class="quiet">${format.bytes(bytes.length)}</span></h3>
    <div class="row">
      ${offered.map(name => html`<button aria-pressed=${name === form} onClick=${() => setView({form: name, part: 0})}>${name}</button>`)}
      ${navigator.clipboard && html`<button id="copy" onClick=${copy}>Copy</button>`}
      <button id="download" onClick=${() => download(fileName, bytes)}>Download</button>
      <span role="status">${copied}</span>
    </div>
    ${parts > 1 && html`<div class="row">
      <button disabled=${part === 0} onClick=${turn(-1)}>Previous</button>
      <span>Part ${part + 1} of ${parts}</span>
      <button disabled=${part === parts - 1} onClick=${turn(1)}>Next</button>
    </div>`}
    <div id="payload"><${Lines} of=${text} /></div>`;
}
