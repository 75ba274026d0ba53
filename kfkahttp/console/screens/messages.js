// The log, live or a page at a time. The URL has the filter, the page's place, and the Seq whose detail is open.
import {html, useRef} from '../parts/preact.js';
import {get} from '../parts/api.js';
import {Filter, filterOf} from '../parts/filter.js';
import * as format from '../parts/format.js';
import {linkToMessage, messageColumns, MessageDetail, Panel} from '../parts/message.js';
import {PositionForm} from '../parts/position.js';
import {Loaded, useResource} from '../parts/resource.js';
import {changed, go, link} from '../parts/route.js';
import {Step, Table} from '../parts/table.js';
import {pageSize, rowOf, useTail} from '../parts/tail.js';
import {Time} from '../parts/text.js';

const placeNames = ['before', 'after'];

async function loadPage(query, signal) {
  const read = params => get('messages', changed(params, {limit: pageSize}), signal);
  const shaped = (page, notice) => ({rows: page.messages.map(rowOf).reverse(), notice});
  try {
    return shaped(await read(query));
  } catch (error) {
    if (!error.problem?.resume) throw error;
    return shaped(await read(changed(query, {after: error.problem.resume})), 'Messages before these have expired.');
  }
}

/** The table stands still while the pointer or the focus is on it, so that a click opens the row that it was aimed at. */
function useHold() {
  const area = useRef();
  const touched = useRef(0);
  const touchTime = 2000;
  const isHeld = () => {
    const isPointedAt = matchMedia('not (pointer: coarse)').matches && area.current?.matches(':hover');
    return isPointedAt || Boolean(area.current?.querySelector(':focus-visible')) || Date.now() - touched.current < touchTime;
  };
  return [isHeld, {ref: area, onPointerDown: () => touched.current = Date.now()}];
}

function StreamState({tail}) {
  if (tail.state === 'stopped') return html`<span id="state" class="badge bad" role="alert">stopped: ${tail.refusal.message}</span>`;
  const isLive = tail.state === 'live';
  return html`
    <span id="state" class=${isLive ? 'badge good' : 'badge warn'} role="status">${tail.state}</span>
    <span id="held" class="quiet">
      ${tail.state === 'reconnecting' ? 'These rows may be stale.' : tail.held > 0 && `${format.count(tail.held)} new; held while you point at the list`}
    </span>`;
}

function Selected({seq, closeLink}) {
  const message = useResource(seq, signal => get('message', {seq}, signal));
  return html`<${Panel} title=${'Message ' + seq} closeLink=${closeLink}>
    <${Loaded} resource=${message}>${msg => html`<${MessageDetail} key=${seq} msg=${msg} />`}<//>
  <//>`;
}

/** Returns the links to the pages before and after these rows. */
function useNeighbours(filter, params, page, isLive) {
  const to = (name, seq) => link('messages', [...filter, [name, seq]]);
  const {rows = []} = page ?? {};
  const oldest = rows.at(-1)?.seq;
  // A short page is not the end if its messages are large.
  const probe = changed(filter, {before: oldest, limit: 1});
  const older = useResource(oldest && rows.length < pageSize ? String(probe) : null, signal => get('messages', probe, signal));
  if (!page) return {};
  if (rows.length > 0) {
    return {older: older.data?.messages.length !== 0 && to('before', oldest), newer: !isLive && to('after', rows[0].seq)};
  }
  if (params.has('before')) return {newer: params.get('before') > 0 && to('after', params.get('before') - 1)};
  return {older: !isLive && to('before', Number(params.get('after')) + 1)};
}

export function Messages({params}) {
  const filter = filterOf(params);
  const place = [...params].filter(([name]) => placeNames.includes(name));
  const isLive = place.length === 0;
  const query = String(new URLSearchParams([...filter, ...place]));
  const [isHeld, holdingProps] = useHold();
  const tail = useTail(isLive ? query : null, isHeld);
  const loaded = useResource(isLive ? null : query, signal => loadPage(query, signal));

  // Pausing keeps the rows in their places until the same page has been loaded.
  const paused = isLive ? changed(filter, {before: tail.rows.length > 0 ? tail.rows[0].seq + 1 : 0}) : params;
  const lastLive = useRef();
  if (isLive) lastLive.current = {query: String(paused), rows: tail.rows};
  const standIn = lastLive.current?.query === query && !loaded.error ? lastLive.current : undefined;
  const isWaiting = tail.rows.length === 0 && tail.state !== 'live';
  const resource = isLive ? {data: isWaiting ? undefined : tail, error: isWaiting && tail.refusal} : {...loaded, data: loaded.data ?? standIn};

  const neighbours = useNeighbours(filter, params, resource.data, isLive);
  const linkOf = row => link('messages', changed(paused, {seq: row.seq}));
  const columns = [
    {title: 'Seq', class: 'narrow', cell: row => html`<a href=${linkOf(row)}>${row.seq}</a>`},
    {title: 'Time', class: 'narrow', cell: row => html`<${Time} of=${row.time} />`},
    ...messageColumns,
  ];
  const jump = async (kind, value) => {
    const firstSince = async () => (await get('messages', changed(filter, {since: value, limit: 1}))).messages[0];
    const msg = await (kind === 'time' ? firstSince() : get('message', {[kind]: value}));
    if (!msg) throw new Error('there is no message from that time on');
    go(linkToMessage(msg.seq, filter));
  };
  const selected = params.get('seq');
  const empty = `There are no ${filter.length > 0 ? 'matching ' : ''}messages ${isLive ? 'yet' : 'here'}.`;
  return html`
    <h1>Messages</h1>
    <div class="controls">
      <${Filter} screen="messages" params=${params} />
      <${PositionForm} id="jump" verb="Go to" kinds=${{seq: 'Seq', id: 'ID', time: 'Time'}} onSubmit=${jump} />
    </div>
    <div class="row toolbar">
      <${Step} id="pause" href=${link('messages', isLive ? paused : filter)}>${isLive ? 'Pause' : 'Go live'}<//>
      <${Step} id="newer" href=${neighbours.newer}>← Newer<//>
      <${Step} id="older" href=${neighbours.older}>Older →<//>
      ${isLive ? html`<${StreamState} tail=${tail} />` : html`<span id="state" class="badge" role="status">paused</span>`}
    </div>
    <div class="split">
      <div ...${holdingProps}>
        <${Loaded} resource=${resource}>${page => html`
          ${page.notice && html`<p class="note warn" role="status">${page.notice}</p>`}
          <${Table} id="messages" columns=${columns} rows=${page.rows} keyOf=${row => row.seq} linkOf=${linkOf}
            isCurrent=${row => String(row.seq) === selected} empty=${empty} />`}
        <//>
      </div>
      ${selected && html`<${Selected} seq=${selected} closeLink=${link('messages', changed(params, {seq: null}))} />`}
    </div>`;
}
