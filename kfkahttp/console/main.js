// The console's frame: who is signed in, and which screen the URL names.
import {html, render, useEffect} from './parts/preact.js';
import {get, hasToken, onUnauthorized, signIn, signOut} from './parts/api.js';
import {Loaded, useResource} from './parts/resource.js';
import {link, useRoute} from './parts/route.js';
import {Consumer} from './screens/consumer.js';
import {Consumers} from './screens/consumers.js';
import {Messages} from './screens/messages.js';
import {Overview} from './screens/overview.js';
import {Publish} from './screens/publish.js';
import {Topics} from './screens/topics.js';
import {Rejected, Scheduled} from './screens/waiting.js';

const reading = {allows: grant => grant.read, needs: 'read messages'};
const ofConsumers = {allows: grant => grant.admin || grant.consumers.length > 0, needs: 'see consumers'};
const screens = {
  overview: {title: 'Overview', view: Overview, allows: grant => grant.admin, needs: 'administer the log'},
  topics: {title: 'Topics', view: Topics, ...reading},
  messages: {title: 'Messages', view: Messages, ...reading},
  consumers: {title: 'Consumers', view: Consumers, ...ofConsumers},
  consumer: {title: 'Consumer', view: Consumer, under: 'consumers', ...ofConsumers},
  scheduled: {title: 'Scheduled', view: Scheduled, ...reading},
  rejected: {title: 'Rejected', view: Rejected, ...reading},
  publish: {title: 'Publish', view: Publish, allows: grant => grant.publish, needs: 'publish'},
};

function SignIn({refusal}) {
  const submit = event => {
    event.preventDefault();
    signIn(event.target.token.value.trim());
  };
  return html`<form id="sign-in" class="card" onSubmit=${submit}>
    <h1>Sign in</h1>
    ${refusal && hasToken() && html`<p class="note bad" role="alert">The token was refused: ${refusal.message}.</p>`}
    <label><span>This server needs a token, such as one from <code>kfka token</code>.</span>
      <input name="token" type="password" pattern="\\s*[!-~]+\\s*" autocomplete="off" required />
    </label>
    <button class="primary">Sign in</button>
  </form>`;
}

const Forbidden = ({needs}) => html`<p class="note bad" role="alert">You may not ${needs}. Another token may allow it.</p><${SignIn} />`;

function Screen({name, params, grant}) {
  if (!Object.hasOwn(screens, name)) {
    return name ? html`<p class="note bad" role="alert">There is no such screen.</p>` : html`<${Forbidden} needs="see anything here" />`;
  }
  const screen = screens[name];
  if (!screen.allows(grant)) return html`<${Forbidden} needs=${screen.needs} />`;
  return html`<${screen.view} params=${params} grant=${grant} />`;
}

function Console() {
  const route = useRoute();
  const access = useResource('grant', signal => get('grant', {}, signal));
  useEffect(() => onUnauthorized(access.reload), []);
  const menu = Object.keys(screens).filter(name => access.data && !screens[name].under && screens[name].allows(access.data));
  const name = route.screen || menu[0];
  const current = screens[name]?.under ?? name;
  useEffect(() => {
    document.title = [screens[name]?.title, 'kfka'].filter(Boolean).join(' · ');
  }, [name]);
  const needsToken = access.error?.status === 401;
  return html`
    <header>
      <strong>kfka</strong>
      <nav aria-label="Screens">
        ${menu.map(item => html`<a href=${link(item)} aria-current=${item === current ? 'page' : null}>${screens[item].title}</a>`)}
      </nav>
      ${hasToken() && html`<button id="sign-out" onClick=${signOut}>Sign out</button>`}
    </header>
    <main>
      ${needsToken ? html`<${SignIn} refusal=${access.error} />` : html`<${Loaded} resource=${access}>
        ${grant => html`<${Screen} key=${name + route.params.get('name')} name=${name} params=${route.params} grant=${grant} />`}
      <//>`}
    </main>`;
}

const root = document.getElementById('console');
root.replaceChildren();
render(html`<${Console} />`, root);
