// Everything from the log reaches the page through textContent, so markup in it stays text.
const $ = id => document.getElementById(id);
const maxLiveRows = 1000;
let source, filter, capacity;

function element(tag, text) {
  const e = document.createElement(tag);
  e.textContent = text;
  return e;
}

function row(...cells) {
  const tr = document.createElement('tr');
  tr.append(...cells.map(text => element('td', text)));
  return tr;
}

async function api(path, options) {
  const response = await fetch('v1/' + path, options);
  const body = await response.json();
  if (response.status === 401) $('login').hidden = false;
  if (!response.ok) throw Object.assign(new Error(body.detail), {status: response.status});
  return body;
}

const list = text => text.split(',').map(item => item.trim()).filter(Boolean);

function pairs(text) {
  return list(text).map(item => {
    const at = item.indexOf('=');
    if (at < 1) throw new Error(`"${item}" is not of the form name=value`);
    return [item.slice(0, at).trim(), item.slice(at + 1).trim()];
  });
}

const payloadOf = msg => msg.payload ?? 'base64: ' + msg.payload_base64;

function showDetail(msg) {
  const fields = ['seq', 'id', 'topic', 'type', 'time'].map(name => [name, msg[name]]).concat(Object.entries(msg.properties));
  $('fields').replaceChildren(...fields.flatMap(([name, value]) => [element('dt', name), element('dd', value)]));
  $('payload').textContent = payloadOf(msg);
  $('detail').hidden = false;
}

function messageRow(msg) {
  const tr = row(msg.seq, new Date(msg.time).toLocaleTimeString(), msg.topic, msg.type, payloadOf(msg).slice(0, 300));
  tr.dataset.seq = msg.seq;
  tr.tabIndex = 0;
  tr.onclick = tr.onfocus = () => showDetail(msg);
  return tr;
}

function follow() {
  const form = new FormData($('filter'));
  const topics = list(form.get('topic'));
  filter = new URLSearchParams([
    // A lone * stands for every topic, and the server refuses an empty prefix.
    ...(topics.includes('*') ? [] : topics).map(t => t.endsWith('*') ? ['topic_prefix', t.slice(0, -1)] : ['topic', t]),
    ...list(form.get('type')).map(t => ['type', t]),
    ...pairs(form.get('properties')).map(([name, value]) => ['property.' + name, value]),
  ]);
  source?.close();
  capacity = maxLiveRows;
  $('messages').replaceChildren();
  $('older').disabled = false;
  source = new EventSource(`v1/stream?${filter}&rewind=${form.get('rewind') || 0}`);
  const show = state => $('status').className = $('status').textContent = state;
  source.onopen = () => show('live');
  source.onerror = () => {
    if (source.readyState !== EventSource.CLOSED) return show('reconnecting');
    show('stopped');
    report(() => api(`messages?${filter}&limit=1`))(); // EventSource does not say why
  };
  source.onmessage = event => {
    $('messages').prepend(messageRow(JSON.parse(event.data)));
    if ($('messages').childElementCount > capacity) $('messages').lastChild.remove();
  };
  source.addEventListener('reset', () => {
    $('messages').replaceChildren();
    $('notice').textContent = 'Messages were missed: they expired, or the log was replaced.';
  });
}

async function loadOlder() {
  const asked = source, before = $('messages').lastChild?.dataset.seq ?? 0;
  const page = await api(`messages?${filter}&before=${before}&limit=50`);
  if (asked !== source || before !== ($('messages').lastChild?.dataset.seq ?? 0)) return;
  capacity += page.messages.length;
  $('messages').append(...page.messages.reverse().map(messageRow));
  $('older').disabled = page.messages.length === 0;
}

async function publish() {
  const form = Object.fromEntries(new FormData($('publish')));
  const body = JSON.stringify({...form, properties: Object.fromEntries(pairs(form.properties))});
  const {messages} = await api('messages', {method: 'POST', body});
  $('published').textContent = 'published as ' + messages[0].seq;
}

// report makes an event handler that shows what went wrong.
function report(action, where = 'notice') {
  return async event => {
    event?.preventDefault();
    $(where).textContent = '';
    try {
      await action();
    } catch (error) {
      $(where).textContent = error.message;
    }
  };
}

const rates = Array(60).fill(0);
let previous;

async function refreshFigures() {
  try {
    const [stats, {consumers}] = await Promise.all([api('stats'), api('consumers')]);
    const now = {seq: stats.last_seq, time: performance.now()};
    rates.push(previous ? Math.max(0, now.seq - previous.seq) * 1000 / (now.time - previous.time) : 0);
    rates.shift();
    previous = now;
    const peak = Math.max(...rates), whole = n => Math.round(n).toLocaleString();
    $('chart').setAttribute('points', `0,60 ${rates.map((r, i) => `${i * 300 / 59},${60 - 58 * r / (peak || 1)}`).join(' ')} 300,60`);
    $('rate').textContent = `${whole(rates.at(-1))}/s; peak ${whole(peak)}/s in the last minute`;
    $('stats').textContent = `${whole(stats.count)} messages, ${whole(stats.bytes / 1024)} KiB`;
    $('consumers').replaceChildren(...consumers.map(c => row(c.name, c.members, c.position, c.lost ? 'history lost' : whole(c.lag))));
    document.querySelectorAll('.admin').forEach(section => section.hidden = false);
  } catch (error) {
    if (error.status === 401 || error.status === 403) return;
  }
  setTimeout(refreshFigures, 1000);
}

$('filter').onsubmit = report(follow);
$('older').onclick = report(loadOlder);
$('publish').onsubmit = report(publish, 'published');
$('login').onsubmit = event => {
  event.preventDefault();
  document.cookie = `kfka_token=${event.target.token.value.trim()}; SameSite=Strict${location.protocol === 'https:' ? '; Secure' : ''}`;
  location.reload();
};
report(follow)();
refreshFigures();
