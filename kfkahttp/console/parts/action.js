// What an operator does. One dialog asks first where that is wanted, and shows a failure.
import {html, useEffect, useRef, useState} from './preact.js';

/**
 * Returns a function that starts an action, and the dialog and the notice to put on the screen.
 * An action has a verb, a function run that returns what to report, and perhaps a question.
 * The dialog outlives the row that opened it, which a refresh may take away.
 */
export function useActions(onChange) {
  const [state, setState] = useState({});
  const toast = useRef();
  useEffect(() => {
    if (state.report) toast.current.focus(); // the button that had it may be gone
  }, [state]);
  const perform = async action => {
    setState({action, isBusy: true});
    try {
      setState({report: await action.run()});
    } catch (error) {
      setState({action, error});
    }
    onChange();
  };
  const start = action => {
    if (state.isBusy) return;
    if (action.question) setState({action});
    else perform(action);
  };
  const isOpen = state.error || state.action?.question;
  const close = () => setState(now => now.isBusy ? {isBusy: true} : {report: now.report});
  const view = html`
    <div role="status" class="toast" tabindex="-1" ref=${toast}>
      ${state.isBusy && html`<p class="note warn">Sent; waiting for the answer.</p>`}
      ${state.report && html`<p class="note good">${state.report} <button onClick=${() => setState({})}>Dismiss</button></p>`}
    </div>
    ${isOpen && html`<${Dialog} ...${state} onConfirm=${() => perform(state.action)} onClose=${close} />`}`;
  return [start, view];
}

function Dialog({action, error, isBusy, onConfirm, onClose}) {
  const dialog = useRef();
  useEffect(() => dialog.current.showModal(), []);
  return html`<dialog ref=${dialog} onClose=${onClose} aria-labelledby="question">
    <p id="question">${error ? `${action.verb} has failed: ${error.message}.` : action.question}</p>
    ${error && !error.status && html`<p>It may have been done all the same. Look before you try again.</p>`}
    ${isBusy && html`<p role="status">Sent; waiting for the answer. Closing this does not stop it.</p>`}
    <div class="row">
      <button autofocus onClick=${() => dialog.current.close()}>${error || isBusy ? 'Close' : 'Leave it'}</button>
      ${!error && html`<button id="confirm" class="danger" disabled=${isBusy} onClick=${onConfirm}>${action.verb}</button>`}
    </div>
  </dialog>`;
}
