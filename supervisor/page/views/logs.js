// The end of the supervisor's log, as it grows.

import { fill, h } from '../parts/dom.js';
import { choice, field, messageOf } from '../parts/widgets.js';

const KEPT_LINES = 2000;
const LEVELS = ['trace', 'debug', 'info', 'warn', 'error'];

/** @param {import('../parts/view.js').View} view */
export function logs(view) {
  const [lines, problem] = [h('div', { class: 'log', role: 'log', tabindex: 0 }), h('p', { class: 'problem' })];
  const sift = () => /** @type {HTMLElement[]} */ ([...lines.children]).forEach(hideUnlessWanted);
  const search = h('input', { type: 'search', oninput: sift });
  const level = choice({ trace: 'Everything', warn: 'Warnings and errors', error: 'Errors' }, { onchange: sift });
  const hideUnlessWanted = (/** @type {HTMLElement} */ line) => {
    const matches = line.textContent?.toLowerCase().includes(search.value.toLowerCase());
    line.hidden = !matches || LEVELS.indexOf(line.className) < LEVELS.indexOf(level.value);
  };

  /** @type {number | undefined} */
  let cursor;
  const follow = async () => {
    const tail = await view.call('logs.tail', { cursor, limit: 500 });
    cursor = tail.cursor;
    const isAtEnd = lines.scrollTop + lines.clientHeight > lines.scrollHeight - 40;
    const added = tail.lines.map(show);
    added.forEach(hideUnlessWanted);
    lines.append(...added);
    while (lines.childElementCount > KEPT_LINES) lines.firstElementChild?.remove();
    if (isAtEnd) lines.scrollTop = lines.scrollHeight;
  };
  view.repeat(async () => void fill(problem, await follow().then(() => '', messageOf)), { everyMs: 1500 });
  return [h('div', { class: 'actions' }, field('Search', search), field('Show', level)), problem, lines];
}

/** @param {string} line One JSON record. */
function show(line) {
  try {
    const { time, level, message } = JSON.parse(line);
    return h(
      'div',
      { class: level },
      h('time', { title: time }, new Date(time).toLocaleTimeString()),
      h('b', {}, level),
      h('span', {}, message),
    );
  } catch {
    // A crash can cut a line short.
    return h('div', { class: 'info' }, line);
  }
}
