const $ = id => document.getElementById(id);
$('user').value = sessionStorage.user ?? 'guest';

// The last 100 lines, then each new one. The browser reconnects by itself, and misses nothing.
const source = new EventSource('v1/stream?topic=chat&rewind=100');
source.onopen = () => $('status').textContent = 'live';
source.onerror = () => $('status').textContent = 'reconnecting';
source.addEventListener('reset', () => $('lines').replaceChildren());
source.onmessage = event => {
  const msg = JSON.parse(event.data);
  const line = document.createElement('li'), user = document.createElement('b');
  user.textContent = msg.properties.user;
  line.append(user, msg.payload ?? '');
  $('lines').append(line);
  line.scrollIntoView();
};

$('say').onsubmit = async event => {
  event.preventDefault();
  sessionStorage.user = $('user').value;
  const body = JSON.stringify({topic: 'chat', properties: {user: $('user').value}, payload: $('text').value});
  const response = await fetch('v1/messages', {method: 'POST', body}).catch(() => null);
  if (response?.ok) $('text').value = '';
  else $('status').textContent = 'that was not sent';
};
