import {html} from './preact.js';
import {go} from './route.js';

/**
 * A table that becomes a list of cards on a phone. A column has a title, a function that makes its cell,
 * and perhaps a class. If linkOf is given, a click anywhere on a row leads there.
 */
export function Table({id, columns, rows, keyOf, linkOf, isCurrent, empty}) {
  if (rows.length === 0) return html`<p class="note empty">${empty}</p>`;
  const shown = columns.filter(Boolean);
  const open = row => event => {
    if (linkOf && !event.target.closest('a, button, dialog') && getSelection().isCollapsed) go(linkOf(row));
  };
  return html`<table id=${id} class=${linkOf ? 'linked' : null}>
    <thead><tr>${shown.map(column => html`<th scope="col" class=${column.class}>${column.title}</th>`)}</tr></thead>
    <tbody>
      ${rows.map(row => html`<tr key=${keyOf(row)} onClick=${open(row)} aria-current=${isCurrent?.(row) ? 'true' : null}>
        ${shown.map(column => html`<td data-title=${column.title} class=${column.class}>${column.cell(row)}</td>`)}
      </tr>`)}
    </tbody>
  </table>`;
}

/** A link that looks like a button, and like a disabled one without a target. */
export const Step = ({id, href, children}) => html`<a id=${id} class="button" role="link" tabindex="0" href=${href || null} aria-disabled=${!href}>${children}</a>`;

/** Figures has pairs of a title and a value. */
export const Figures = ({of}) => html`<dl class="figures">
  ${of.map(([title, value]) => html`<div><dt>${title}</dt><dd>${value}</dd></div>`)}
</dl>`;
