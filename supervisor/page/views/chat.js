// The list of sessions, and the conversation in one of them.

import { canvasPane } from '../chat/canvas.js';
import { composer } from '../chat/composer.js';
import { Conversation } from '../chat/conversation.js';
import { APPROVAL_EVENTS, approvalCard } from '../parts/approval.js';
import { fill, h } from '../parts/dom.js';
import { sessionName } from '../parts/format.js';
import { action, messageOf, sessionLink, when } from '../parts/widgets.js';
import { talkControl } from '../talk/talk.js';

/** @typedef {import('../parts/view.js').View} View */

/** @param {View} view */
export function chat(view) {
  const root = h('div', { class: 'chat' });
  const open = async () => {
    if (root.querySelector('.thread')) return;
    const { agents, defaultId } = await view.call('agents.list');
    const key = view.argument || `agent:${defaultId}:main`;
    const list = sessions(view, key, agents);
    fill(
      root,
      list,
      thread(view, key, list, agents.find(({ id }) => id === key.split(':')[1])?.problem),
      canvasPane(view, key),
    );
    // On a phone this would raise the keyboard over the conversation.
    if (matchMedia('(pointer: fine)').matches) root.querySelector('textarea')?.focus();
  };
  view.repeat(() => open().catch((problem) => void fill(root, h('p', { class: 'problem' }, messageOf(problem)))), {});
  return root;
}

/** @param {View} view @param {string} current @param {Results['agents.list']['agents']} agents */
function sessions(view, current, agents) {
  const search = h('input', {
    type: 'search',
    placeholder: 'Search',
    'aria-label': 'Search sessions',
    oninput: () => list.refresh(),
  });
  const list = view.live(
    async () => {
      const { sessions } = await view.call('sessions.list', { search: search.value || undefined });
      return sessions.map((session) => {
        const link = sessionLink(session);
        link.ariaCurrent = session.key === current ? 'true' : null;
        return fill(
          link,
          h('span', {}, sessionName(session)),
          h('small', {}, session.hasActiveRun ? 'working…' : when(session.updatedAt)),
        );
      });
    },
    { events: ['sessions.changed'], everyMs: 60_000 },
  );
  view.on('agent', ({ stream }) => stream === 'lifecycle' && list.refresh());

  const start = async (/** @type {string} */ agentId) => {
    const { key } = await view.call('sessions.create', { agentId });
    location.hash = `#/chat/${encodeURIComponent(key)}`;
  };
  const starters = agents.map(({ id, name }) =>
    action(agents.length > 1 ? `New with ${name ?? id}` : 'New session', () => start(id)),
  );
  return h('aside', { class: 'sessions', 'aria-label': 'Sessions' }, starters, search, list);
}

/** @param {View} view @param {string} key @param {HTMLElement} list @param {string | undefined} problem Why the agent has no model. */
function thread(view, key, list, problem) {
  const [name, model] = [h('h2', {}, sessionName({ key })), h('span', { class: 'model quiet' })];
  const stop = action('Stop', () => view.call('chat.abort', { sessionKey: key }), { kind: 'danger' });
  const conversation = new Conversation(view, key, (session, isBusy) => {
    fill(name, sessionName(session ?? { key }));
    fill(model, session?.model);
    stop.hidden = !isBusy;
  });
  const cards = view.live(
    async (change) => {
      const pending = await view.call('exec.approval.list');
      return pending.filter(({ request }) => request.sessionKey === key).map((card) => approvalCard(card, change));
    },
    { events: APPROVAL_EVENTS, everyMs: 60_000 },
  );

  const messages = h(
    'div',
    { class: 'messages' },
    problem && h('p', { class: 'warning' }, problem),
    conversation.element,
    cards,
  );
  const toggle = h('button', { class: 'toggle', onclick: () => list.classList.toggle('open') }, 'Sessions');
  // A reversed column stays at its end as it grows, unless the person has scrolled up.
  const scroller = h('div', { class: 'scroller', tabindex: 0, role: 'log', 'aria-label': 'Conversation' }, messages);
  const send = (/** @type {import('../chat/composer.js').Draft} */ draft) => {
    scroller.scrollTop = 0;
    return conversation.send(draft);
  };
  return h(
    'section',
    { class: 'thread' },
    h('header', {}, name, model, talkControl(view, send), toggle),
    scroller,
    composer(key, send, stop),
  );
}
