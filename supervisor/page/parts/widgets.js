// The pieces that several views are made of.

import { h, svg } from './dom.js';
import { dateAndTime, fromNow, sessionName } from './format.js';

/** @typedef {import('./dom.js').Child} Child */

const TOAST_MS = 8000;
/** @type {Record<string, string>} */
const TONES = {
  ok: 'good',
  healthy: 'good',
  succeeded: 'good',
  online: 'good',
  allowed: 'good',
  confined: 'good',
  running: 'busy',
  queued: 'busy',
  connecting: 'busy',
  draining: 'busy',
  working: 'busy',
  widened: 'busy',
  error: 'bad',
  failed: 'bad',
  unhealthy: 'bad',
  timed_out: 'bad',
  lost: 'bad',
  denied: 'bad',
  paused: 'bad',
  unconfined: 'bad',
};

/** @param {unknown} problem */
export function complain(problem) {
  document.querySelector('.toast')?.remove();
  const toast = h('div', { class: 'toast', role: 'alert', onclick: () => toast.remove() }, messageOf(problem));
  document.body.append(toast);
  setTimeout(() => toast.remove(), TOAST_MS);
}

/** @param {unknown} problem */
export function messageOf(problem) {
  return problem instanceof Error ? problem.message : String(problem);
}

/**
 * A button that rests while its work goes on, and shows why if that fails.
 * @param {string} label @param {() => unknown} work
 * @param {{ kind?: string, about?: string, confirm?: string }} options `about` tells it from others of its label.
 */
export function action(label, work, { kind, about, confirm: question } = {}) {
  const onclick = async () => {
    if (button.ariaBusy || (question && !confirm(question))) return;
    button.ariaBusy = 'true';
    await Promise.resolve().then(work).catch(complain);
    button.ariaBusy = null;
  };
  const button = h(
    'button',
    { type: 'button', class: kind, 'aria-label': about && `${label} ${about}`, onclick },
    label,
  );
  return button;
}

/** @param {...Child} buttons */
export function actions(...buttons) {
  return h('div', { class: 'actions' }, buttons);
}

/** @param {string} state */
export function badge(state) {
  return h('span', { class: `badge ${TONES[state] ?? ''}` }, state.replace('_', ' '));
}

/** @param {number | null | undefined} ms */
export function when(ms) {
  return ms ? h('time', { datetime: new Date(ms).toISOString(), title: dateAndTime(ms) }, fromNow(ms)) : '–';
}

/** @param {{ key: string, label?: string | null }} session */
export function sessionLink(session) {
  return h('a', { href: `#/chat/${encodeURIComponent(session.key)}` }, sessionName(session));
}

/** @param {string} title @param {...Child} content */
export function section(title, ...content) {
  return h('section', { 'aria-label': title }, h('h2', {}, title), content);
}

/** @param {string} text */
export function empty(text) {
  return h('p', { class: 'empty' }, text);
}

/** @param {string} label @param {HTMLElement} control */
export function field(label, control) {
  return h('label', { class: 'field' }, h('span', {}, label), control);
}

/** @param {Record<string, string>} labels By value. @param {import('./dom.js').Attributes} attributes */
export function choice(labels, attributes = {}) {
  return h(
    'select',
    attributes,
    Object.entries(labels).map(([value, label]) => h('option', { value }, label)),
  );
}

/**
 * On a phone each row becomes a card, whose cells carry their column's name.
 * @template Row @param {Row[]} rows @param {string} ifEmpty @param {Record<string, (row: Row) => Child>} columns
 */
export function table(rows, ifEmpty, columns) {
  if (!rows.length) return empty(ifEmpty);
  const cells = Object.entries(columns);
  return h(
    'table',
    { class: 'list' },
    h(
      'thead',
      {},
      h(
        'tr',
        {},
        cells.map(([name]) => h('th', { scope: 'col' }, name)),
      ),
    ),
    h(
      'tbody',
      {},
      rows.map((row) =>
        h(
          'tr',
          {},
          cells.map(([name, cell]) => h('td', { 'data-name': name }, cell(row))),
        ),
      ),
    ),
  );
}

/**
 * Nests items under their parents. One whose parent is not among them is a root.
 * @template Item
 * @param {Item[]} items @param {(item: Item) => [id: string, parent: string | null]} place @param {(item: Item) => Child} show
 */
export function tree(items, place, show) {
  const ids = new Set(items.map((item) => place(item)[0]));
  /** @param {(parent: string | null) => boolean} belongs @returns {Child} */
  const level = (belongs) => {
    const found = items.filter((item) => belongs(place(item)[1]));
    const branch = (/** @type {Item} */ item) =>
      h(
        'li',
        {},
        show(item),
        level((parent) => parent === place(item)[0]),
      );
    return found.length > 0 && h('ul', { class: 'tree' }, found.map(branch));
  };
  return level((parent) => !ids.has(parent ?? ''));
}

/** @param {string} title @param {...Child} content */
export function dialog(title, ...content) {
  const close = h('button', { onclick: () => box.close() }, 'Close');
  const box = h(
    'dialog',
    { 'aria-label': title, onclose: () => box.remove() },
    h('header', {}, h('h2', {}, title), close),
    content,
  );
  document.body.append(box);
  box.showModal();
  return box;
}

/** @param {string[]} rows Of `#` for a dark module. */
export function qrCode(rows) {
  const QUIET_ZONE = 4;
  const size = rows.length + 2 * QUIET_ZONE;
  const dark = rows.flatMap((row, y) => Array.from(row, (module, x) => (module === '#' ? `M${x} ${y}h1v1h-1z` : '')));
  const viewBox = [-QUIET_ZONE, -QUIET_ZONE, size, size].join(' ');
  return svg('svg', { class: 'qr', viewBox, role: 'img', 'aria-label': 'QR code' }, svg('path', { d: dark.join('') }));
}
