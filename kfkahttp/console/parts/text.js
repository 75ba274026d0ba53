// Users' text is set apart from what surrounds it, with whatever is invisible or turns text around spelled out.
import {html} from './preact.js';
import * as format from './format.js';

// Outside names the joiners stay, since emoji and several scripts are written with them.
const invisible = String.raw`[[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]--[\u200c\u200d\u{e0020}-\u{e007f}]]`;
const inName = new RegExp(`(${invisible}|[\\p{Default_Ignorable_Code_Point}--\\p{Variation_Selector}]|^ | $|(?<= ) |[\\p{Zs}--[ ]])`, 'v');
const inLine = new RegExp(`(${invisible})`, 'v');
const inLines = new RegExp(`([${invisible}--[\\n\\t]])`, 'v');
const names = {' ': '␣', '\n': '↵', '\t': '⇥', '\r': 'CR', '\0': 'NUL'};

function spelled(text, unseen) {
  const nameOf = character => names[character] ?? 'U+' + character.codePointAt(0).toString(16).toUpperCase().padStart(4, '0');
  return text.split(unseen).map((part, i) => i % 2 ? html`<span class="unseen">${nameOf(part)}</span>` : part);
}

/** A name, in which every space counts. */
export const Name = ({of}) => html`<bdi>${spelled(of ?? '', inName)}</bdi>`;

export const Line = ({of}) => html`<bdi>${spelled(of, inLine)}</bdi>`;

export const Lines = ({of}) => html`<pre>${spelled(of, inLines)}</pre>`;

export function Time({of, isRelative}) {
  const date = new Date(of);
  return html`<time datetime=${date.toISOString()}>
    ${format.time(date)}${isRelative && html` <span class="quiet">(${format.fromNow(date)})</span>`}
  </time>`;
}
