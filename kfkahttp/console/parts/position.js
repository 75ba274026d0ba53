import {html, useState} from './preact.js';

const inputs = {
  seq: {type: 'text', inputmode: 'numeric', pattern: String.raw`\s*0*[1-9]\d{0,14}\s*`, placeholder: 'Seq', 'aria-label': 'The Seq'},
  id: {type: 'text', placeholder: 'ID', 'aria-label': 'The ID'},
  time: {type: 'datetime-local', step: 1, 'aria-label': 'The time, in your own zone'},
};
const parsers = {seq: Number, id: String, time: text => new Date(text).toISOString()};

/** Asks for a place in the log. kinds has a title for each kind that it offers; seq, id and time have a value. */
export function PositionForm({id, kinds, verb, onSubmit}) {
  const [kind, setKind] = useState(Object.keys(kinds)[0]);
  const [error, setError] = useState();
  const submit = async event => {
    event.preventDefault();
    setError();
    try {
      await onSubmit(kind, parsers[kind]?.(event.target.elements.place.value));
    } catch (error) {
      setError(error);
    }
  };
  return html`<form id=${id} class="row" onSubmit=${submit}>
    <select name="kind" aria-label=${verb} value=${kind} onChange=${event => setKind(event.target.value)}>
      ${Object.entries(kinds).map(([name, title]) => html`<option value=${name}>${title}</option>`)}
    </select>
    ${inputs[kind] && html`<input key=${kind} name="place" required ...${inputs[kind]} />`}
    <button>${verb}</button>
    ${error && html`<p class="note bad" role="alert">${error.message}</p>`}
  </form>`;
}
