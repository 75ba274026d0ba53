// One message: its cells in a table, and its detail beside that.
import {html, useEffect, useRef} from './preact.js';
import {Payload, previewOf} from './payload.js';
import {go, link} from './route.js';
import {Line, Name, Time} from './text.js';

export const messageColumns = [
  {title: 'Topic', class: 'name', cell: msg => html`<${Name} of=${msg.topic} />`},
  {title: 'Key', class: 'name', cell: msg => msg.key && html`<${Name} of=${msg.key} />`},
  {title: 'Type', class: 'name', cell: msg => msg.type && html`<${Name} of=${msg.type} />`},
  {title: 'Payload', class: 'preview', cell: msg => html`<${Line} of=${msg.preview ?? previewOf(msg)} />`},
];

/** Leads to the page that begins with a message, and to its detail. */
export const linkToMessage = (seq, filter = []) => link('messages', [...filter, ['before', seq + 1], ['seq', seq]]);

/** Stays in view. It takes the focus when it opens, and gives that back when it closes. */
export function Panel({title, closeLink, children}) {
  const panel = useRef();
  useEffect(() => {
    const opener = document.activeElement;
    panel.current.focus({preventScroll: true});
    return () => opener.focus({preventScroll: true});
  }, []);
  useEffect(() => {
    const close = event => event.key === 'Escape' && !document.querySelector('dialog[open]') && go(closeLink);
    addEventListener('keydown', close);
    return () => removeEventListener('keydown', close);
  }, [closeLink]);
  return html`<aside id="detail" class="card" ref=${panel} tabindex="-1" aria-label=${title}>
    <div class="heading"><h2>${title}</h2><a id="close" class="button" href=${closeLink}>Close</a></div>
    ${children}
  </aside>`;
}

/** It needs a key of its own for each message. more has further fields, as pairs of a title and a value. */
export function MessageDetail({msg, more = []}) {
  const fields = [
    ...more,
    ['ID', html`<${Name} of=${msg.id} />`],
    ['Topic', html`<a href=${link('messages', {topic: msg.topic})}><${Name} of=${msg.topic} /></a>`],
    msg.key && ['Key', html`<${Name} of=${msg.key} /> · <a id="history" href=${link('messages', {topic: msg.topic, key: msg.key})}>its history</a>`],
    msg.version && ['Version', msg.version],
    msg.tombstone && ['Tombstone', 'the key is gone'],
    msg.type && ['Type', html`<${Name} of=${msg.type} />`],
    ['Time', html`<${Time} of=${msg.time} /><div class="quiet">${msg.time}</div>`],
  ].filter(Boolean);
  const properties = Object.entries(msg.properties);
  return html`
    <dl id="fields" class="fields">${fields.map(([title, value]) => html`<dt>${title}</dt><dd>${value}</dd>`)}</dl>
    ${properties.length > 0 && html`
      <h3>Properties</h3>
      <dl id="properties" class="properties">
        ${properties.map(([name, value]) => html`<dt><${Name} of=${name} /></dt><dd><${Name} of=${value} /></dd>`)}
      </dl>`}
    <${Payload} msg=${msg} />`;
}
