// A filter is a list of tests, each added by itself, so that no character in a value has a meaning of its own.
import {html, useState} from './preact.js';
import {go, link} from './route.js';
import {Name} from './text.js';

const property = 'property.';
const fields = {topic: 'Topic', topic_prefix: 'Topic begins with', key: 'Key', type: 'Type', [property]: 'Property'};

/** Returns those of a URL's parameters that are the filter, as pairs. */
export const filterOf = params => [...params].filter(([name]) => Object.hasOwn(fields, name) || name.startsWith(property));

// A message must pass one test of each group.
const groupOf = name => name === 'topic_prefix' ? 'topic' : name;

export function Filter({screen, params}) {
  const [field, setField] = useState('topic');
  const tests = filterOf(params);
  const add = event => {
    event.preventDefault();
    const inputs = event.target.elements;
    go(link(screen, [...tests, [field + (inputs.property?.value ?? ''), inputs.value.value]]));
    inputs.value.value = '';
  };
  return html`<div class="filter">
    <form id="filter" class="row" onSubmit=${add}>
      <select name="field" aria-label="Filter by" value=${field} onChange=${event => setField(event.target.value)}>
        ${Object.entries(fields).map(([name, title]) => html`<option value=${name}>${title}</option>`)}
      </select>
      ${field === property && html`<input name="property" aria-label="The property's name" placeholder="name" required />`}
      <input name="value" aria-label="The value to filter by" placeholder="value" required=${field !== property && field !== 'type'} />
      <button>Add filter</button>
    </form>
    ${tests.length > 0 && html`<ul class="tests">
      ${tests.map(([name, value], i) => html`<li>
        <span>${tests.slice(0, i).some(([earlier]) => groupOf(earlier) === groupOf(name)) && 'or '}${name.startsWith(property) ? html`Property <${Name} of=${name.slice(property.length)} />` : fields[name]}:
          ${' '}<strong><${Name} of=${value} /></strong></span>
        <a href=${link(screen, tests.toSpliced(i, 1))} aria-label="Remove this filter">×</a>
      </li>`)}
    </ul>`}
  </div>`;
}
