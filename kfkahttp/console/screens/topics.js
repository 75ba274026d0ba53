import {html, useState} from '../parts/preact.js';
import {get} from '../parts/api.js';
import * as format from '../parts/format.js';
import {linkToMessage} from '../parts/message.js';
import {asFinal, Loaded, useResource} from '../parts/resource.js';
import {changed, go, link} from '../parts/route.js';
import {Step, Table} from '../parts/table.js';
import {Name, Time} from '../parts/text.js';

const linkOf = topic => link('messages', {topic: topic.name});

function Size({topic}) {
  const [isAsked, setAsked] = useState(false);
  // Trying again after a timeout would keep the database busy for ever.
  const count = signal => get('topics', {topic: topic.name, exact: true}, signal).catch(error => Promise.reject(asFinal(error)));
  const exact = useResource(isAsked ? topic.name : null, count);
  const outcome = () => {
    if (exact.data) return html`exactly ${format.count(exact.data.topics[0]?.count ?? 0)} at <${Time} of=${exact.updated} />`;
    return exact.error ? 'too many to count here: run kfka topics --exact' : 'counting…';
  };
  return html`${format.count(topic.count, topic.estimated)} <span class="quiet">(${format.bytes(topic.bytes)})</span> ${
    topic.estimated && (isAsked ? html`<div class="quiet">${outcome()}</div>` : html`<button onClick=${() => setAsked(true)}>Count</button>`)}`;
}

const columns = [
  {title: 'Topic', class: 'wide', cell: topic => html`<a href=${linkOf(topic)}><${Name} of=${topic.name} /></a>`},
  {title: 'Messages', cell: topic => html`<${Size} topic=${topic} />`},
  {title: 'Last', cell: topic => html`
    <a href=${linkToMessage(topic.last_seq, [['topic', topic.name]])}>${topic.last_seq}</a>
    ${topic.last_time && html` · <${Time} of=${topic.last_time} isRelative />`}`},
  {title: 'Retention', cell: topic => (topic.max_age ?? 'any age') + (topic.compacted ? ', compacted' : '')},
];

export function Topics({params}) {
  const query = changed(params, {limit: 50});
  const page = useResource(String(query), signal => get('topics', query, signal), {every: 5000});
  const search = params.get('search') ?? '';
  const submit = event => {
    event.preventDefault();
    go(link('topics', {search: event.target.elements.search.value}));
    page.reload();
  };
  const next = page.data?.more && link('topics', changed(params, {after_topic: page.data.topics.at(-1).name}));
  return html`
    <h1>Topics</h1>
    <form id="search" class="row toolbar" role="search" onSubmit=${submit}>
      <input key=${search} name="search" type="search" aria-label="A part of the name" placeholder="A part of the name" defaultValue=${search} />
      <button>Search</button>
      <${Step} href=${params.has('after_topic') && link('topics', changed(params, {after_topic: null}))}>First<//>
      <${Step} id="next" href=${next}>Next →<//>
    </form>
    <${Loaded} resource=${page}>${({topics}) => html`
      <${Table} id="topics" columns=${columns} rows=${topics} keyOf=${topic => topic.name} linkOf=${linkOf}
        empty=${search ? 'No topic has that in its name.' : 'No topic has a message that you may read.'} />`}
    <//>`;
}
