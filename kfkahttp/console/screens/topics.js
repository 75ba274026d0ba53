import {html, useState} from '../parts/preact.js';
import {get} from '../parts/api.js';
import * as format from '../parts/format.js';
import {linkToMessage} from '../parts/message.js';
import {Loaded, useResource} from '../parts/resource.js';
import {changed, go, link} from '../parts/route.js';
import {Step, Table} from '../parts/table.js';
import {Name, Time} from '../parts/text.js';

const linkOf = topic => link('messages', {topic: topic.name});

function Size({topic}) {
  const [isAsked, setAsked] = useState(false);
  const exact = useResource(isAsked ? topic.name : null, signal => get('topics', {topic: topic.name, exact: true}, signal));
  const {count, bytes, estimated} = exact.data?.topics[0] ?? topic;
  const progress = exact.error ? 'too many to count here: run kfka topics --exact' : 'counting…';
  return html`${format.count(count, estimated)} <span class="quiet">(${format.bytes(bytes)})</span>
    ${' '}${estimated && (isAsked ? html`<span class="quiet">${progress}</span>` : html`<button onClick=${() => setAsked(true)}>Count</button>`)}`;
}

const columns = [
  {title: 'Topic', cell: topic => html`<a href=${linkOf(topic)}><${Name} of=${topic.name} /></a>`},
  {title: 'Messages', cell: topic => html`<${Size} topic=${topic} />`},
  {title: 'Last', cell: topic => html`
    <a href=${linkToMessage(topic.last_seq, [['topic', topic.name]])}>${topic.last_seq}</a>
    ${topic.last_time && html` · <${Time} of=${topic.last_time} isRelative />`}`},
  {title: 'Retention', cell: topic => (topic.max_age ?? 'any age') + (topic.compacted ? ', compacted' : '')},
];

export function Topics({params}) {
  const query = changed(params, {limit: 50});
  const page = useResource(String(query), signal => get('topics', query, signal));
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
