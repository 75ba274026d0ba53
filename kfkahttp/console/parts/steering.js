// The actions on a consumer. Each that repeats or destroys work has a question that says how much.
import {html} from './preact.js';
import {call} from './api.js';
import {several} from './format.js';
import {Name} from './text.js';

export const seekKinds = {time: 'To a time', seq: 'To a Seq', id: 'To just after an ID', start: 'To the oldest message', end: 'To the end'};

const seekTargets = {
  time: since => ({since}),
  seq: seq => ({after: seq - 1}),
  id: id => ({last_seen_id: id}),
  start: () => ({from_start: true}),
  end: () => ({end: true}),
};

export function steeringOf(name) {
  const post = (verb, params) => call('POST', 'consumer/' + verb, {name, ...params});
  const reporting = (verb, params, report) => async () => report(await post(verb, params));
  const consumer = html`<strong><${Name} of=${name} /></strong>`;
  const which = seq => seq ? {seq} : {all: true};
  const redrive = (seq, what) => ({
    verb: 'Redrive',
    question: html`Give ${what} to ${consumer} again? Later messages of the same key may have been handled already.`,
    run: reporting('redrive', which(seq), ({count}) => `Redrove ${several(count, 'dead letter')}.`),
  });
  const discard = (seq, what) => ({
    verb: 'Discard',
    question: html`Discard ${what} of ${consumer} for good? This cannot be undone.`,
    run: reporting('discard', which(seq), ({count}) => `Discarded ${several(count, 'dead letter')}.`),
  });
  const all = count => `all ${several(count, 'dead letter')}, and any that come meanwhile,`;
  return {
    pause: {verb: 'Pause', run: reporting('pause', {}, () => 'Paused. Calls that have begun will finish.')},
    resume: {verb: 'Resume', run: reporting('resume', {}, () => 'Resumed.')},
    retry: seq => ({verb: 'Retry now', run: reporting('retry', which(seq), ({count}) => `Retrying ${several(count, 'message')}.`)}),
    skip: seq => ({
      verb: 'Skip',
      question: html`Skip 1 message, Seq ${seq}? ${consumer} will never handle it, and its key will go on.`,
      run: reporting('skip', {seq}, () => `Skipped message ${seq}.`),
    }),
    redrive: seq => redrive(seq, `1 dead letter, Seq ${seq},`),
    redriveAll: count => redrive(null, all(count)),
    discard: seq => discard(seq, `1 dead letter, Seq ${seq},`),
    discardAll: count => discard(null, all(count)),
    async seek(kind, value) {
      const target = seekTargets[kind](value);
      const {repeated, skipped} = await post('seek', {...target, dry_run: true});
      return {
        verb: 'Seek',
        question: html`Move ${consumer} ${seekKinds[kind].replace('To', 'to')}${value && html` (<${Name} of=${String(value)} />)`}? As things stand, this
          repeats ${several(repeated, 'finished message')} and skips ${several(skipped, 'unfinished message')}.`,
        run: reporting('seek', target, () => 'The consumer has been moved.'),
      };
    },
  };
}
