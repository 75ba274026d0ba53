// A draft keeps its ID until it is changed, also across a reload, so that sending it again adds nothing.
import {html, useEffect, useState} from '../parts/preact.js';
import {headers} from '../parts/api.js';
import {linkToMessage} from '../parts/message.js';
import {newID, publish} from '../v1/client.js';

const draftKey = 'kfka draft for ' + location.pathname;
const listeners = new Set();

// This outlives the screen, since a message may be pending while the operator looks elsewhere.
let state = JSON.parse(sessionStorage.getItem(draftKey)) ?? {draft: {id: newID(), topic: '', key: '', type: '', payload: '', properties: []}};

function setState(next) {
  state = next;
  listeners.forEach(listener => listener(state));
  try {
    sessionStorage.setItem(draftKey, JSON.stringify(state));
  } catch {
    sessionStorage.removeItem(draftKey); // the draft is too large to keep
  }
}

const edit = changes => setState({draft: {...state.draft, ...changes, id: newID()}});

async function send(mayBePublished) {
  const {draft} = state;
  const properties = Object.fromEntries(draft.properties);
  if (Object.keys(properties).length < draft.properties.length) return setState({draft, refusal: 'two properties have the same name'});
  setState({draft, isPending: true});
  try {
    const onDoubt = () => setState({draft, isPending: true, isInDoubt: true});
    setState({draft, receipt: await publish({...draft, properties}, {headers, onDoubt})});
  } catch (error) {
    setState({draft, refusal: error.message, isInDoubt: mayBePublished || error.mayBePublished});
  }
}

if (state.isPending) send(true);

function Outcome({grant}) {
  const {isPending, isInDoubt, refusal, receipt} = state;
  if (isPending) return html`<p class="note warn">${isInDoubt ? 'Pending: there is no answer yet. Trying again cannot publish it twice.' : 'Pending…'}</p>`;
  if (refusal) return html`<p class="note bad">${isInDoubt ? 'An earlier try may have been published. The last was refused' : 'Not published'}: ${refusal}.</p>`;
  return receipt && html`<p class="note good">
    Published as ${grant.read ? html`<a href=${linkToMessage(receipt.seq)}>message ${receipt.seq}</a>` : `message ${receipt.seq}`}.
    ${' '}<button type="button" id="another" onClick=${() => edit({})}>Start another like it</button>
  </p>`;
}

function Properties({properties}) {
  const input = (row, column, label) => html`<input aria-label=${`The ${label} of property ${row + 1}`} placeholder=${label}
    required=${column === 0} value=${properties[row][column]}
    onInput=${event => edit({properties: properties.with(row, properties[row].with(column, event.target.value))})} />`;
  return html`
    ${properties.map((_, row) => html`<div class="row">
      ${input(row, 0, 'name')}${input(row, 1, 'value')}
      <button type="button" onClick=${() => edit({properties: properties.toSpliced(row, 1)})}>Remove</button>
    </div>`)}
    <div><button type="button" id="add-property" onClick=${() => edit({properties: [...properties, ['', '']]})}>Add a property</button></div>`;
}

export function Publish({grant}) {
  const [, redraw] = useState();
  useEffect(() => {
    listeners.add(redraw);
    redraw(state);
    return () => listeners.delete(redraw);
  }, []);
  const {draft} = state;
  const bound = name => ({name, value: draft[name], onInput: event => edit({[name]: event.target.value})});
  const submit = event => {
    event.preventDefault();
    if (!state.isPending && !state.receipt) send(state.isInDoubt);
  };
  return html`
    <h1>Publish</h1>
    <form id="publish" class="card" onSubmit=${submit}>
      <fieldset disabled=${state.isPending}>
        <label>Topic <input ...${bound('topic')} required /></label>
        <label>Key <input ...${bound('key')} /></label>
        <label>Type <input ...${bound('type')} /></label>
        <${Properties} properties=${draft.properties} />
        <label>Payload <textarea ...${bound('payload')} rows="8" spellcheck=${false}></textarea></label>
      </fieldset>
      <div><button id="send" class="primary" aria-disabled=${Boolean(state.isPending || state.receipt)}>Publish</button></div>
      <div id="outcome" role="status"><${Outcome} grant=${grant} /></div>
    </form>`;
}
