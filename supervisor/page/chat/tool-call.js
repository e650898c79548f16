// One tool call: a line that opens on its arguments or its diff, and its result.

import { h } from '../parts/dom.js';

const SUBJECTS = ['command', 'path', 'file_path', 'pattern', 'query', 'url', 'description', 'task', 'action'];
const MAX_DIFF_LINES = 2000;

export class ToolCall {
  /** @param {string} name @param {Loose} args */
  constructor(name, args) {
    // An ACP agent's own description of the call.
    const { _acp: described, ...given } = { ...args };
    const changes = diffs(given, described);
    const subject = [described?.title, ...SUBJECTS.map((key) => given[key]), changes[0]?.path].find(
      (it) => typeof it === 'string',
    );
    this.element = h(
      'details',
      { class: 'tool', open: changes.length > 0 },
      h('summary', {}, h('b', {}, name.replace(/^mcp__.*?__/, '')), h('code', {}, subject)),
      changes.map(({ path, lines }) => [
        path !== subject && h('small', {}, path),
        h('pre', { class: 'diff', tabindex: 0 }, showDiff(lines)),
      ]),
      changes.length === 0 &&
        h(
          'pre',
          { class: 'output', tabindex: 0 },
          typeof given.command === 'string' ? given.command : JSON.stringify(given, null, 2),
        ),
    );
  }

  /** @param {Block[]} content @param {boolean | undefined} isError */
  finish(content, isError) {
    this.element.classList.add(isError ? 'failed' : 'done');
    for (const block of content) {
      if (block.type === 'text' && block.text)
        this.element.append(h('pre', { class: 'output', tabindex: 0 }, block.text));
      if (block.type === 'image') this.element.append(image(block));
    }
  }
}

/** @param {{ data: string, mimeType: string }} block */
export function image({ data, mimeType }) {
  return h('img', { src: `data:${mimeType};base64,${data}`, alt: 'An image in the conversation' });
}

/**
 * What our own file tools, claude's, codex's or an ACP agent's would change.
 * @param {Loose} args @param {Loose} described @returns {{ path: string, lines: string[] }[]}
 */
function diffs(args, described) {
  const list = (/** @type {Loose} */ value) => (Array.isArray(value) ? value.filter(Boolean) : []);
  const path = args.path ?? args.file_path;
  const edits = described?.diffs
    ? list(described.diffs)
    : [...list(args.edits), args].map((edit) => ({ path, ...edit }));
  const replaced = edits.flatMap((edit) => {
    const [before, after] = [edit.oldText ?? edit.old_string ?? '', edit.newText ?? edit.new_string ?? edit.content];
    return typeof edit.path === 'string' && typeof after === 'string'
      ? [{ path: edit.path, lines: compare(String(before), after) }]
      : [];
  });
  const patched = list(args.changes).map(({ path, diff, kind }) => {
    const sign = kind?.type === 'add' ? '+' : kind?.type === 'delete' ? '-' : '';
    return { path: String(path), lines: linesOf(String(diff)).map((line) => sign + line) };
  });
  const isPatch = typeof args.input === 'string' && args.input.includes('*** Begin Patch');
  return [...replaced, ...patched, ...(isPatch ? [{ path: 'patch', lines: linesOf(args.input) }] : [])];
}

/** An edit is one replaced stretch, so only its two ends can be the same. @param {string} before @param {string} after */
function compare(before, after) {
  const [old, fresh] = [linesOf(before), linesOf(after)];
  const shorter = Math.min(old.length, fresh.length);
  let [head, tail] = [0, 0];
  while (head < shorter && old[head] === fresh[head]) head += 1;
  while (head + tail < shorter && old.at(-1 - tail) === fresh.at(-1 - tail)) tail += 1;
  const marked = (/** @type {string} */ sign, /** @type {string[]} */ lines) => lines.map((line) => sign + line);
  return [
    marked(' ', old.slice(0, head)),
    marked('-', old.slice(head, old.length - tail)),
    marked('+', fresh.slice(head, fresh.length - tail)),
    marked(' ', old.slice(old.length - tail)),
  ].flat();
}

/** @param {string} text */
function linesOf(text) {
  return text ? text.replace(/\n$/, '').split('\n') : [];
}

/** @param {string[]} lines */
function showDiff(lines) {
  const shown = lines
    .slice(0, MAX_DIFF_LINES)
    .map((line) => h(line[0] === '+' ? 'ins' : line[0] === '-' ? 'del' : 'span', {}, `${line}\n`));
  return [shown, lines.length > MAX_DIFF_LINES && `… and ${lines.length - MAX_DIFF_LINES} more lines`];
}
