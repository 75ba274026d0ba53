// One consumer: how it is doing, what holds it up, and what an operator can do about that.
import {html} from '../parts/preact.js';
import {useActions} from '../parts/action.js';
import {get} from '../parts/api.js';
import {Chart} from '../parts/chart.js';
import * as format from '../parts/format.js';
import {ageOf, backlogOf, Health, noteSample, refreshInterval, samplesOf} from '../parts/health.js';
import {linkToMessage, MessageDetail, Panel} from '../parts/message.js';
import {PositionForm} from '../parts/position.js';
import {asFinal, Loaded, useResource} from '../parts/resource.js';
import {changed, link} from '../parts/route.js';
import {seekKinds, steeringOf} from '../parts/steering.js';
import {Figures, Step, Table} from '../parts/table.js';
import {Line, Lines, Name, Time} from '../parts/text.js';

const shownStuck = 100;
const lettersInPage = 50;

const ActionButton = ({action, start, label}) => html`<button onClick=${() => start(action)}>${label ?? action.verb}</button>`;

function History({name}) {
  const chart = (title, field, formatValue) => html`<${Chart} title=${title} format=${formatValue} maxGap=${30 * refreshInterval}
    points=${samplesOf(name).map(sample => ({time: sample.time, value: sample[field]}))} empty="This fills while the console is open." />`;
  return html`<div class="charts card">${chart('Backlog', 'lag', format.count)}${chart('Age of the oldest', 'age', format.duration)}</div>`;
}

function Stuck({status, grant, steering, start}) {
  const columns = [
    {title: 'Seq', class: 'narrow', cell: stuck => grant.read ? html`<a href=${linkToMessage(stuck.seq)}>${stuck.seq}</a>` : stuck.seq},
    {title: 'Key', cell: stuck => html`<${Name} of=${stuck.key} />`},
    {title: 'Tries', class: 'number', cell: stuck => stuck.tries},
    {title: 'Last error', class: 'wide', cell: stuck => stuck.last_error ? html`<${Line} of=${stuck.last_error} />` : html`<i>none: its call is slow</i>`},
    {title: 'Next try', cell: stuck => stuck.next_try ? html`<${Time} of=${stuck.next_try} isRelative />` : 'being handled'},
    grant.operate && {title: 'Actions', class: 'actions', cell: stuck => html`
      ${stuck.next_try && html`<${ActionButton} action=${steering.retry(stuck.seq)} start=${start} />`}
      <${ActionButton} action=${steering.skip(stuck.seq)} start=${start} />`},
  ];
  return html`<section>
    <div class="heading">
      <h2>Failing and slow messages</h2>
      ${grant.operate && status.failing > 1 && html`<${ActionButton} action=${steering.retry()} start=${start} label="Retry all now" />`}
    </div>
    <${Table} id="stuck" columns=${columns} rows=${status.stuck.slice(0, shownStuck)} keyOf=${stuck => stuck.seq} empty="No message holds its key up." />
    ${status.stuck.length > shownStuck && html`<p class="quiet">These are the oldest ${shownStuck}. kfka consumers describe lists up to 1,000.</p>`}
  </section>`;
}

function DeadLetters({status, letters, params, grant, steering, start}) {
  const linkOf = letter => link('consumer', changed(params, {letter: letter.seq}));
  const columns = [
    {title: 'Seq', class: 'narrow', cell: letter => html`<a href=${linkOf(letter)}>${letter.seq}</a>`},
    {title: 'Key', cell: letter => letter.key && html`<${Name} of=${letter.key} />`},
    {title: 'Tries', class: 'number', cell: letter => letter.tries},
    {title: 'Error', class: 'wide', cell: letter => html`<${Line} of=${letter.error} />`},
    {title: 'Died', cell: letter => html`<${Time} of=${letter.died} />`},
    grant.operate && {title: 'Actions', class: 'actions', cell: letter => html`
      <${ActionButton} action=${steering.redrive(letter.seq)} start=${start} />
      <${ActionButton} action=${steering.discard(letter.seq)} start=${start} />`},
  ];
  const pageAfter = after => link('consumer', changed(params, {after, letter: null}));
  return html`<section>
    <div class="heading">
      <h2>Dead letters</h2>
      ${grant.operate && status.dead_letters > 1 && html`
        <${ActionButton} action=${steering.redriveAll(status.dead_letters)} start=${start} label="Redrive all" />
        <${ActionButton} action=${steering.discardAll(status.dead_letters)} start=${start} label="Discard all" />`}
    </div>
    <${Loaded} resource=${letters}>${({messages, more}) => html`
      <${Table} id="letters" columns=${columns} rows=${messages} keyOf=${letter => letter.seq} linkOf=${linkOf} empty="There are none here."
        isCurrent=${letter => String(letter.seq) === params.get('letter')} />
      ${(more || params.has('after')) && html`<div class="row">
        <${Step} href=${params.has('after') && pageAfter(null)}>First<//>
        <${Step} href=${more && pageAfter(messages.at(-1).seq)}>Next →<//>
      </div>`}`}
    <//>
  </section>`;
}

const memberColumns = [
  {title: 'Process', cell: process => process.id},
  {title: 'State', cell: process => process.state},
  {title: 'Partitions', class: 'number', cell: process => process.partitions},
];

function Details(props) {
  const {status, grant, steering, start} = props;
  return html`
    <${Stuck} ...${props} />
    <${DeadLetters} ...${props} />
    <section>
      <h2>Members</h2>
      <${Table} id="members" columns=${memberColumns} rows=${status.processes} keyOf=${process => process.id} empty="No process runs this consumer." />
    </section>
    ${grant.operate && html`<section>
      <h2>Seek</h2>
      <p class="quiet">This moves every key. To get past one message, skip that instead.</p>
      <${PositionForm} id="seek" verb="Preview" kinds=${seekKinds} onSubmit=${async (kind, value) => start(await steering.seek(kind, value))} />
    </section>`}`;
}

async function findInList(name, signal) {
  const found = (await get('consumers', {}, signal)).consumers.find(consumer => consumer.name === name);
  if (!found) throw asFinal(new Error('there is no such consumer'));
  return found;
}

export function Consumer({params, grant}) {
  const name = params.get('name') ?? '';
  const seesMessages = grant.read_all && (grant.admin || grant.operate) || grant.consumers.includes(name);
  const describe = signal => seesMessages ? get('consumer', {name}, signal) : findInList(name, signal);
  const status = useResource(name, async signal => noteSample(await describe(signal)), {every: refreshInterval});
  const lettersQuery = changed({name, limit: lettersInPage}, {after: params.get('after')});
  const letters = useResource(seesMessages ? String(lettersQuery) : null,
    signal => get('consumer/dead', lettersQuery, signal), {every: 2 * refreshInterval});
  const [start, actionsView] = useActions(() => {
    status.reload();
    letters.reload();
  });
  const steering = steeringOf(name);
  const letter = letters.data?.messages.find(({seq}) => String(seq) === params.get('letter'));
  return html`
    <div class="heading">
      <h1><${Name} of=${name} /></h1>
      ${status.data && html`<${Health} consumer=${status.data} />`}
      ${status.data && grant.operate && html`<${ActionButton} action=${status.data.paused ? steering.resume : steering.pause} start=${start} />`}
    </div>
    ${actionsView}
    <div class="split">
      <div>
        <${Loaded} resource=${status}>${data => html`
          <p class="quiet">Filter: <${Line} of=${data.filter} /></p>
          <${Figures} of=${[
            ['Backlog', backlogOf(data)], ['Oldest', ageOf(data)], ['Failing', format.count(data.failing)],
            ['Dead letters', format.count(data.dead_letters)], ['Members', data.members], ['Position', data.position],
          ]} />
          <${History} name=${name} />
          ${seesMessages
            ? html`<${Details} ...${{status: data, letters, params, grant, steering, start}} />`
            : html`<p class="note">Its messages and errors are shown only to those who may read everything, or work for it.</p>`}`}
        <//>
      </div>
      ${letter && html`<${Panel} title=${'Dead letter ' + letter.seq} closeLink=${link('consumer', changed(params, {letter: null}))}>
        <${MessageDetail} key=${letter.seq} msg=${letter} more=${[['Error', html`<${Lines} of=${letter.error} />`], ['Tries', letter.tries]]} />
      <//>`}
    </div>`;
}
