// What needs attention, and then the figures of the whole log.
import {html} from '../parts/preact.js';
import {get} from '../parts/api.js';
import {Chart} from '../parts/chart.js';
import * as format from '../parts/format.js';
import {refreshInterval, troublesOf, useConsumers} from '../parts/health.js';
import {Loaded, useResource} from '../parts/resource.js';
import {link} from '../parts/route.js';
import {Figures, Table} from '../parts/table.js';
import {Line} from '../parts/text.js';
import {ConsumerTable} from './consumers.js';

const slowRefresh = 30_000;
const periods = {'5m': '5 minutes', '1h': 'hour', '1d': 'day', '7d': 'week'};

const findingColumns = [
  {title: 'Check', cell: finding => html`<${Line} of=${finding.check} />`},
  {title: 'Value', cell: finding => html`<${Line} of=${finding.value} />`},
  {title: 'Verdict', class: 'wide', cell: finding => finding.ok ? html`<span class="badge good">ok</span>` : finding.advice},
];

const Findings = ({id, findings, empty}) => html`
  <${Table} id=${id} columns=${findingColumns} rows=${findings} keyOf=${finding => finding.check} empty=${empty} />`;

function Attention({grant, doctor}) {
  const isTroubled = consumer => troublesOf(consumer).length > 0;
  const isFault = finding => !finding.ok && !finding.consumer;
  return html`<section id="attention" class="card">
    <h2>Needs attention</h2>
    <${Loaded} resource=${useConsumers(grant)}>
      ${consumers => html`<${ConsumerTable} consumers=${consumers.filter(isTroubled)} empty="No consumer does." />`}
    <//>
    <${Loaded} resource=${doctor}>
      ${({findings}) => html`<${Findings} id="faults" findings=${findings.filter(isFault)} empty="The doctor finds nothing wrong with the log." />`}
    <//>
  </section>`;
}

function Rate({period}) {
  const rate = useResource(period, signal => get('rate', {period}, signal), {every: period === '5m' ? 5000 : slowRefresh});
  return html`<section id="rate" class="card">
    <div class="heading">
      <h2>Publishing</h2>
      <nav aria-label="Period">${Object.keys(periods).map(name => html`
        <a href=${link('overview', {period: name})} aria-current=${name === period ? 'true' : null}>${name}</a>`)}</nav>
    </div>
    <${Loaded} resource=${rate}>${({intervals}) => html`
      <${Chart} title=${`Messages a second in the last ${periods[period] ?? period}`} format=${format.rate}
        points=${intervals.map(({end, per_second}) => ({time: Date.parse(end), value: per_second}))}
        empty="The log does not keep messages for long enough to draw this. Choose a shorter period." />`}
    <//>
  </section>`;
}

function Retention({policy}) {
  const topics = Object.keys(policy.topic_max_age ?? {}).length;
  const rules = [
    policy.max_age && `Messages are kept for ${format.goDuration(policy.max_age)}.`,
    policy.max_count && `The newest ${format.count(policy.max_count)} are kept.`,
    policy.max_bytes && `The newest ${format.bytes(policy.max_bytes)} are kept.`,
    topics && `Ages of their own: ${format.several(topics, 'topic')}.`,
    policy.compact && `Compacted: ${format.several(policy.compact.length, 'topic')}.`,
    policy.wait_for_consumers && 'Nothing goes before every consumer has passed it.',
  ].filter(Boolean);
  return html`<p id="retention">${rules.join(' ') || 'Everything is kept, so the log only grows.'}</p>`;
}

export function Overview({params, grant}) {
  const stats = useResource('stats', signal => get('stats', {}, signal), {every: refreshInterval});
  const retention = useResource('retention', signal => get('retention', {}, signal), {every: slowRefresh});
  const doctor = useResource('doctor', signal => get('doctor', {}, signal), {every: slowRefresh});
  return html`
    <h1>Overview</h1>
    <${Attention} grant=${grant} doctor=${doctor} />
    <${Loaded} resource=${stats}>${({count, bytes, first_seq, last_seq}) => html`
      <${Figures} of=${[['Messages', format.count(count)], ['Size', format.bytes(bytes)], ['Oldest Seq', first_seq || '–'], ['Last Seq', last_seq]]} />`}
    <//>
    <${Rate} period=${params.get('period') ?? '1h'} />
    <section>
      <h2>Retention</h2>
      <${Loaded} resource=${retention}>${policy => html`<${Retention} policy=${policy} />`}<//>
    </section>
    ${doctor.data && html`<details><summary>All of the doctor's checks</summary><${Findings} id="checks" findings=${doctor.data.findings} /></details>`}`;
}
