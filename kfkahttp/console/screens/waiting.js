// Messages that are not in the log: those that wait for their time, and those that it has refused.
import {html} from '../parts/preact.js';
import {useActions} from '../parts/action.js';
import {call, get} from '../parts/api.js';
import {Filter, filterOf} from '../parts/filter.js';
import {messageColumns, MessageDetail, Panel} from '../parts/message.js';
import {Loaded, useResource} from '../parts/resource.js';
import {changed, link} from '../parts/route.js';
import {Step, Table} from '../parts/table.js';
import {Line, Name, Time} from '../parts/text.js';

const scheduled = {
  route: 'scheduled',
  title: 'Scheduled messages',
  empty: 'No message waits for its time here.',
  keyName: 'id',
  placeName: 'cursor',
  nextPlace: page => page.cursor,
  lead: {title: 'Due', cell: msg => html`<${Time} of=${msg.due} isRelative />`},
  verb: 'Unschedule',
  question: msg => html`Take 1 message off the schedule: the one on <${Name} of=${msg.topic} /> that is due at <${Time} of=${msg.due} />?`,
  report: 'Took 1 message off the schedule.',
};

const rejected = {
  route: 'rejected',
  title: 'Rejected messages',
  empty: 'There are none here. A message of a transaction, or a scheduled one, is kept here if it cannot enter the log.',
  keyName: 'number',
  placeName: 'after',
  nextPlace: page => page.more && page.messages.at(-1).number,
  lead: {title: 'Reason', cell: msg => html`${msg.number}: <${Line} of=${msg.reason} />`},
  verb: 'Discard',
  question: msg => html`Discard 1 message, number ${msg.number} on <${Name} of=${msg.topic} />, for good? This is its only copy.`,
  report: 'Discarded 1 message.',
};

function Waiting({kind, params, grant}) {
  const query = changed(filterOf(params), {[kind.placeName]: params.get(kind.placeName), limit: 50});
  const page = useResource(String(query), signal => get(kind.route, query, signal), {every: 5000});
  const [start, actionsView] = useActions(page.reload);
  const keyOf = msg => String(msg[kind.keyName]);
  const linkWith = changes => link(kind.route, changed(params, {open: null, ...changes}));
  const linkOf = msg => linkWith({open: keyOf(msg)});
  const remove = msg => start({
    verb: kind.verb,
    question: kind.question(msg),
    run: () => call('DELETE', kind.route, {[kind.keyName]: keyOf(msg)}).then(() => kind.report),
  });
  const columns = [
    {title: kind.lead.title, class: 'lead', cell: msg => html`<a href=${linkOf(msg)}>${kind.lead.cell(msg)}</a>`},
    ...messageColumns,
    grant.publish && {title: 'Actions', class: 'actions', cell: msg => html`<button onClick=${() => remove(msg)}>${kind.verb}</button>`},
  ];
  const isOpen = msg => keyOf(msg) === params.get('open');
  const open = page.data?.messages.find(isOpen);
  const next = page.data && kind.nextPlace(page.data);
  return html`
    <h1>${kind.title}</h1>
    <div class="controls">
      <${Filter} screen=${kind.route} params=${params} />
      <div class="row">
        <${Step} href=${params.has(kind.placeName) && linkWith({[kind.placeName]: null})}>First<//>
        <${Step} href=${next && linkWith({[kind.placeName]: next})}>Next →<//>
      </div>
    </div>
    ${actionsView}
    <div class="split">
      <div>
        <${Loaded} resource=${page}>${({messages}) => html`
          <${Table} id=${kind.route} columns=${columns} rows=${messages} keyOf=${keyOf} linkOf=${linkOf} isCurrent=${isOpen} empty=${kind.empty} />`}
        <//>
      </div>
      ${open && html`<${Panel} title="Message" closeLink=${linkWith({})}>
        <${MessageDetail} key=${keyOf(open)} msg=${open} more=${[[kind.lead.title, kind.lead.cell(open)]]} />
      <//>`}
    </div>`;
}

export const Scheduled = props => html`<${Waiting} kind=${scheduled} ...${props} />`;

export const Rejected = props => html`<${Waiting} kind=${rejected} ...${props} />`;
