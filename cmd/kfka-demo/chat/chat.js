// The API serves this module. It reconnects after any outage, and sends a message until it has been published once.
import {follow, newID, publish} from './v1/client.js';

const $ = id => document.getElementById(id);
const keptLines = 1000;

// Text goes into the page as text, and a bdi keeps its direction from affecting what is beside it.
function line(msg) {
  const [item, user, text] = ['li', 'bdi', 'bdi'].map(tag => document.createElement(tag));
  user.className = 'user';
  user.textContent = visible(msg.properties.user ?? '');
  text.textContent = visible(msg.payload ?? '');
  item.append(user, text);
  return item;
}

function visible(text) {
  const shortened = text.length > 2000 ? text.slice(0, 2000) + '…' : text;
  return shortened.replace(/[\p{Cc}\p{Bidi_Control}]/gu, c => `<U+${c.codePointAt(0).toString(16).toUpperCase().padStart(4, '0')}>`);
}

// The list follows new lines only for a reader who is at its end.
function show(msg) {
  const lines = $('lines');
  const isAtEnd = lines.scrollHeight - lines.scrollTop - lines.clientHeight < 20;
  const item = line(msg);
  const time = document.createElement('time');
  time.textContent = new Date(msg.time).toLocaleString([], {timeZoneName: 'short'});
  item.prepend(time);
  lines.append(item);
  if (!isAtEnd) return;
  while (lines.childElementCount > keptLines) lines.firstChild.remove();
  lines.scrollTop = lines.scrollHeight;
}

follow('topic=chat&rewind=100', {
  onMessage: show,
  onReset: () => $('lines').replaceChildren(line({properties: {}, payload: '(Some lines have been missed, so the list starts afresh.)'})),
  onState: (state, refusal) => $('status').textContent = refusal ? `${state}: ${refusal.message}` : state,
});

// A draft gets its ID once, and is kept until it is settled, so that even a reload cannot lose or repeat it.
const drafts = new Set();
const saveDrafts = () => sessionStorage.drafts = JSON.stringify([...drafts]);
let lastSend = Promise.resolve();

function send(draft) {
  drafts.add(draft);
  saveDrafts();
  const item = line(draft);
  const notice = item.appendChild(document.createElement('small'));
  notice.textContent = 'pending';
  $('drafts').append(item);
  lastSend = lastSend.then(async () => { // one after the other, so that they keep their order
    try {
      await publish(draft, {onDoubt: () => notice.textContent = 'pending: no answer yet, trying again'});
      item.remove();
    } catch (refusal) {
      notice.textContent = `${refusal.mayBePublished ? 'perhaps not sent' : 'not sent'}: ${refusal.message}`;
    }
    drafts.delete(draft);
    saveDrafts();
  });
}

JSON.parse(sessionStorage.drafts ?? '[]').forEach(send);

$('user').value = sessionStorage.user ?? 'guest';
$('say').onsubmit = event => {
  event.preventDefault();
  if ($('text').value === '') return;
  sessionStorage.user = $('user').value;
  send({id: newID(), topic: 'chat', properties: {user: $('user').value}, payload: $('text').value});
  $('text').value = '';
};
