// Signs in, draws the navigation, and shows the view that the address names.

import { deviceKey } from './link/device.js';
import { Gateway } from './link/gateway.js';
import { notice, signIn } from './link/sign-in.js';
import { APPROVAL_EVENTS } from './parts/approval.js';
import { fill, h, svg } from './parts/dom.js';
import { View } from './parts/view.js';
import { messageOf } from './parts/widgets.js';
import { approvals } from './views/approvals.js';
import { channels } from './views/channels.js';
import { chat } from './views/chat.js';
import { config } from './views/config.js';
import { jobs } from './views/jobs.js';
import { logs } from './views/logs.js';
import { machines, PAIRING_EVENTS } from './views/machines.js';
import { running } from './views/running.js';
import { tasks } from './views/tasks.js';
import { usage } from './views/usage.js';

/** Each with its title and the path of its icon. @type {Record<string, [(view: View) => import('./parts/dom.js').Child, string, string]>} */
const VIEWS = {
  chat: [chat, 'Chat', 'M4 5h16v11H10l-4 4v-4H4z'],
  approvals: [approvals, 'Approvals', 'M12 3l8 3v6c0 4-3 8-8 9-5-1-8-5-8-9V6zM8.5 12l2.5 2.5 4.5-5'],
  running: [running, 'Running', 'M3 12h4l3-7 4 14 3-7h4'],
  machines: [machines, 'Machines', 'M4 5h16v6H4zM4 13h16v6H4zM7.5 8h.01M7.5 16h.01'],
  channels: [channels, 'Channels', 'M9 4L7 20M17 4l-2 16M4 9h17M3 15h17'],
  jobs: [jobs, 'Jobs', 'M12 4a8 8 0 1 0 .01 0M12 8v4l3 2'],
  tasks: [tasks, 'Tasks', 'M4 7l2 2 3-4M4 16l2 2 3-4M13 7h7M13 16h7'],
  usage: [usage, 'Usage', 'M5 20v-7M12 20V5M19 20V10'],
  logs: [logs, 'Logs', 'M5 6h14M5 10h9M5 14h14M5 18h7'],
  config: [config, 'Config', 'M4 8h8m4 0h4M14 5v6M4 16h3m4 0h9M9 13v6'],
};

/** Takes a sign-in link's token out of the address, and so out of the history. */
function takeLink() {
  const link = location.hash.match(/^#link=([\w-]+)/)?.[1];
  if (link) history.replaceState(null, '', '#/chat');
  return link;
}

/** @param {string} path */
function icon(path) {
  return svg('svg', { class: 'icon', viewBox: '0 0 24 24', 'aria-hidden': 'true' }, svg('path', { d: path }));
}

/** @param {View} frame */
function navigation(frame) {
  /** @type {Record<string, HTMLElement>} */
  const counts = { approvals: h('span', { class: 'count' }), machines: h('span', { class: 'count' }) };
  const countWaiting = async () => {
    const [cards, devices] = await Promise.all([frame.call('exec.approval.list'), frame.call('device.pair.list')]);
    fill(counts.approvals, cards.length || '');
    fill(counts.machines, devices.pending.length || '');
    document.title = cards.length ? `(${cards.length}) Supervisor` : 'Supervisor';
  };
  // While there is no connection, the banner says so.
  frame.repeat(() => countWaiting().catch(() => {}), { events: [...APPROVAL_EVENTS, ...PAIRING_EVENTS] });

  const links = Object.entries(VIEWS).map(([name, [, title, path]]) =>
    h('a', { href: `#/${name}`, onclick: () => open(false) }, icon(path), h('span', {}, title), counts[name]),
  );
  const more = h(
    'button',
    { class: 'more', onclick: () => open(more.ariaExpanded !== 'true') },
    icon('M5 12h.01M12 12h.01M19 12h.01'),
    'More',
  );
  const open = (/** @type {boolean} */ isOpen) => (more.ariaExpanded = String(isOpen));
  open(false);
  return h(
    'nav',
    { 'aria-label': 'Views' },
    h('div', { class: 'brand' }, h('img', { src: 'page/icon.svg', alt: '' }), 'Supervisor'),
    links,
    more,
  );
}

/** @param {Gateway} gateway @param {AbortSignal} signal */
function enter(gateway, signal) {
  const frame = new View(gateway, signal, '');
  const [nav, main] = [navigation(frame), h('main', { tabindex: -1 })];
  const banner = h('div', { class: 'banner', role: 'status' });
  frame.on('offline', () => fill(banner, 'The supervisor cannot be reached. Trying again…'));
  frame.on('online', () => fill(banner));
  fill(document.body, nav, h('div', { class: 'stage' }, banner, main));

  let leaving = new AbortController();
  const route = () => {
    const [, wanted, argument = ''] = location.hash.split('/');
    const name = Object.hasOwn(VIEWS, wanted) ? wanted : 'chat';
    const [show, title] = VIEWS[name];
    leaving.abort();
    leaving = new AbortController();
    for (const link of nav.querySelectorAll('a')) link.ariaCurrent = link.hash === `#/${name}` ? 'page' : null;
    main.className = `view-${name}`;
    const view = new View(gateway, AbortSignal.any([signal, leaving.signal]), decodeURIComponent(argument));
    fill(main, h('h1', {}, title), show(view));
    /** @type {HTMLElement} */ (main.querySelector('[autofocus]') ?? main).focus();
  };
  addEventListener('hashchange', route, { signal });
  route();
}

async function start() {
  const link = takeLink();
  const gateway = new Gateway(await deviceKey());
  /** @type {AbortController | undefined} */
  let inside;
  let lastRefusal = '';
  gateway.on('online', () => {
    lastRefusal = '';
    if (!inside) enter(gateway, (inside = new AbortController()).signal);
  });
  gateway.on(
    'offline',
    () =>
      inside ||
      fill(document.body, notice('Connecting', h('p', {}, 'The supervisor cannot be reached. Trying again…'))),
  );
  gateway.on('refused', (refusal) => {
    inside?.abort();
    inside = undefined;
    if (lastRefusal !== refusal.message) fill(document.body, signIn(gateway, refusal));
    lastRefusal = refusal.message;
  });
  addEventListener('hashchange', () => {
    const link = takeLink();
    if (link) gateway.connect({ link });
  });
  gateway.connect({ link });
}

start().catch((problem) =>
  fill(document.body, notice('This page cannot start', h('p', { role: 'alert' }, messageOf(problem)))),
);
