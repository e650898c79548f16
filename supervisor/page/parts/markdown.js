// The Markdown that agents write, as elements. HTML stays text, and an image becomes a link, as loading it could leak.

import { h } from './dom.js';

/** @typedef {import('./dom.js').Child} Child */

const MAX_DEPTH = 12;
/** Some patterns below backtrack, so a longer paragraph is shown as it is. */
const MAX_STYLED_CHARS = 20_000;
const FENCE = /^\s*(`{3,}(?=[^`]*$)|~{3,})/;
/** What a quote or a list puts before a line. */
const MARGIN = /^(?:[\s>]|(?:[-*+]|\d{1,9}[.)]) )*/;
const HEADING = /^ {0,3}(#{1,6}) +(.*)/s;
const RULE = /^ {0,3}([-*_])(?: *\1){2,} *$/;
const QUOTE = /^ {0,3}> ?/;
const ITEM = /^( *)(?:[-*+]|(\d{1,9})[.)]) +/;
const TABLE_RULE = /^(?=.*\|)(?=.*-)[ :|-]+$/;
const SPAN = new RegExp(
  [
    /\\(?<escaped>[!-/:-@[-`{-~])/,
    /(?<!`)(?<ticks>`+)(?!`)(?<code>[^]{1,1000}?)(?<!`)\k<ticks>(?!`)/,
    /!?\[(?<label>[^[\]]*)\]\((?<target>(?:[^\s()]|\([^\s()]*\))+)(?: "[^"]*")?\)/,
    /(?<bare>https?:\/\/[^\s<>]*[^\s<>.,:;!?'")\]*_])/,
    /\*\*(?<strong>\S(?:[^]{0,1000}?\S)??\*?)\*\*/,
    /~~(?<struck>\S(?:[^]{0,1000}?\S)??)~~/,
    /(?<![\w*])(?<mark>[*_])(?<emphasis>[^\s*_](?:[^]{0,1000}?\S)??)\k<mark>(?![\w*])/,
  ]
    .map((pattern) => pattern.source)
    .join('|'),
  'g',
);

/** @param {string} text */
export function markdown(text) {
  return h('div', { class: 'prose' }, blocks(text.split(/\r?\n/), 0));
}

/** `text` less its code blocks. While `text` grows, so does this, and only at its end. @param {string} text */
export function withoutCode(text) {
  /** @type {string | undefined} */
  let fence;
  let isQuoted = false;
  const kept = text.split('\n').flatMap((line) => {
    // A block ends with the quote that holds it.
    if (fence && (!isQuoted || /^\s*(>|$)/.test(line))) {
      if (closes(isQuoted ? line.replace(/^[\s>]*/, '') : line, fence)) fence = undefined;
      return [];
    }
    const margin = MARGIN.exec(line)?.[0] ?? '';
    [fence, isQuoted] = [FENCE.exec(line.slice(margin.length))?.[1], margin.includes('>')];
    return fence ? margin : line;
  });
  return kept.join('\n');
}

/** @param {string} line @param {string} fence */
function closes(line, fence) {
  return line.trim().startsWith(fence) && /^\s*(`+|~+)\s*$/.test(line);
}

/** @param {string[]} lines @param {number} depth @returns {Child[]} */
function blocks(lines, depth) {
  if (depth > MAX_DEPTH) return [lines.join('\n')];
  const made = [];
  let at = 0;
  /** The lines from here on that `belong`. @param {(line: string, index: number) => unknown} belong */
  const take = (belong) => {
    const start = at;
    while (at < lines.length && belong(lines[at], at)) at += 1;
    return lines.slice(start, at);
  };
  const startsTable = (/** @type {number} */ index) =>
    lines[index].includes('|') && TABLE_RULE.test(lines[index + 1] ?? '');

  while (take((line) => !line.trim()) && at < lines.length) {
    const [start, line] = [at, lines[at]];
    const [fence, heading, item] = [FENCE, HEADING, ITEM].map((pattern) => pattern.exec(line));
    if (fence) {
      at += 1;
      // A fence that is still being written runs to the end.
      const code = take((line) => !closes(line, fence[1]));
      at += 1;
      made.push(h('pre', { tabindex: 0 }, h('code', {}, code.join('\n'))));
    } else if (heading) {
      at += 1;
      made.push(h(heading[1].length <= 2 ? 'h3' : 'h4', {}, spans(heading[2])));
    } else if (RULE.test(line)) {
      at += 1;
      made.push(h('hr'));
    } else if (QUOTE.test(line)) {
      const quoted = take((line) => QUOTE.test(line)).map((line) => line.replace(QUOTE, ''));
      made.push(h('blockquote', {}, blocks(quoted, depth + 1)));
    } else if (item) {
      const items = [];
      const isSibling = (/** @type {RegExpExecArray | null} */ next) => next && !next[2] === !item[2];
      for (let next; at < lines.length && isSibling((next = ITEM.exec(lines[at]))) && next; ) {
        const [first, indent] = [lines[at++].slice(next[0].length), new RegExp(`^ {1,${next[0].length}}`)];
        const deeper = ' '.repeat(next[1].length + 2);
        const rest = take((line) => !line.trim() || line.startsWith(deeper)).map((line) => line.replace(indent, ''));
        items.push(h('li', {}, blocks([first.replace(/^\[ \] /, '☐ ').replace(/^\[x\] /i, '☑ '), ...rest], depth + 1)));
      }
      made.push(item[2] ? h('ol', { start: item[2] }, items) : h('ul', {}, items));
    } else if (startsTable(at)) {
      const [head, , ...rows] = take((line) => line.includes('|'));
      const table = h(
        'table',
        {},
        h('thead', {}, row(head, 'th')),
        h(
          'tbody',
          {},
          rows.map((line) => row(line, 'td')),
        ),
      );
      made.push(h('div', { class: 'wide', tabindex: 0 }, table));
    } else {
      const goesOn = (/** @type {string} */ line, /** @type {number} */ index) =>
        index === start ||
        (line.trim() && ![FENCE, HEADING, RULE, QUOTE, ITEM].some((it) => it.test(line)) && !startsTable(index));
      made.push(h('p', {}, spans(take(goesOn).join('\n'))));
    }
  }
  return made;
}

/** @param {string} line @param {'th' | 'td'} tag */
function row(line, tag) {
  const cells = line
    .trim()
    .replace(/^\||\|$/g, '')
    .split(/(?<!\\)\|/);
  return h(
    'tr',
    {},
    cells.map((cell) => h(tag, {}, spans(cell.trim()))),
  );
}

/** @param {string} text @returns {Child[]} */
function spans(text, depth = 0) {
  if (depth > MAX_DEPTH || text.length > MAX_STYLED_CHARS) return [text];
  const made = [];
  let end = 0;
  for (const match of text.matchAll(SPAN)) {
    const { escaped, code, label, target, bare, strong, struck, emphasis } = match.groups ?? {};
    const inner = spans(strong ?? struck ?? emphasis ?? '', depth + 1);
    made.push(text.slice(end, match.index));
    end = match.index + match[0].length;
    if (escaped) made.push(escaped);
    else if (code) made.push(h('code', {}, code));
    else if (bare) made.push(link(bare, bare));
    else if (target) made.push(link(target, spans(label || target, depth + 1)));
    else made.push(h(strong ? 'strong' : struck ? 's' : 'em', {}, inner));
  }
  return [...made, text.slice(end)];
}

/** @param {string} href @param {Child} label */
function link(href, label) {
  const isSafe = /^(https?|mailto):/i.test(href);
  return isSafe
    ? h('a', { href, title: href, target: '_blank', rel: 'noopener noreferrer' }, label)
    : h('span', { title: href }, label);
}
