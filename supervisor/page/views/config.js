// The config file, with its secrets hidden, checked as it is typed.

import { fill, h } from '../parts/dom.js';
import { action, actions, messageOf } from '../parts/widgets.js';

const CHECK_AFTER_MS = 500;

/** An edit outlives a visit to another view. @type {{ raw: string, baseHash: string } | undefined} */
let draft;

/** @param {import('../parts/view.js').View} view */
export function config(view) {
  const [path, verdict] = [h('p', { class: 'quiet' }), h('div', { role: 'status' })];
  let [baseHash, timer] = ['', 0];

  /** @param {{ issues: Issue[], warnings: Issue[] }} findings @param {string} ifSound */
  const report = ({ issues, warnings }, ifSound) =>
    fill(
      verdict,
      issues.map(({ message }) => h('p', { class: 'problem' }, message)),
      issues.length === 0 && h('p', { class: 'fine' }, ifSound),
      warnings.map(({ message }) => h('p', { class: 'warning' }, message)),
    );
  const complainHere = (/** @type {unknown} */ problem) =>
    report({ issues: [{ message: messageOf(problem) }], warnings: [] }, '');

  const check = async () => {
    const raw = editor.value;
    const findings = await view.call('config.validate', { raw });
    if (draft?.raw === raw) report(findings, 'Valid, and not saved yet.');
  };
  const oninput = () => {
    draft = { raw: editor.value, baseHash };
    clearTimeout(timer);
    timer = setTimeout(() => check().catch(complainHere), CHECK_AFTER_MS);
  };
  const editor = h('textarea', {
    class: 'editor',
    'aria-label': 'Config',
    spellcheck: 'false',
    autocapitalize: 'off',
    wrap: 'off',
    oninput,
  });

  const load = async (ifSound = 'Valid.') => {
    const saved = await view.call('config.get');
    fill(path, `${saved.path}. Secrets are hidden, and stay as they are unless you replace them.`);
    [editor.value, baseHash] = draft ? [draft.raw, draft.baseHash] : [saved.raw ?? '{\n}\n', saved.hash];
    if (draft) await check();
    else report(saved, ifSound);
  };
  const reload = (/** @type {string | undefined} */ ifSound) => {
    draft = undefined;
    return load(ifSound);
  };
  const save = () =>
    view.call('config.set', { raw: editor.value, baseHash }).then(() => reload('Saved.'), complainHere);

  load().catch(complainHere);
  return [
    path,
    editor,
    actions(
      action('Save', save, { kind: 'primary' }),
      action('Discard changes', () => reload(undefined)),
    ),
    verdict,
  ];
}
