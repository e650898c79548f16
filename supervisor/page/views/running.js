// Every process tree, under the session that it works for.

import { h } from '../parts/dom.js';
import { memory, sessionName } from '../parts/format.js';
import { action, badge, empty, section, sessionLink, tree, when } from '../parts/widgets.js';

/** @param {import('../parts/view.js').View} view */
export function running(view) {
  return view.live(
    async (change) => {
      const [{ processes, sessions, silentNodes }, status] = await Promise.all([
        view.call('processes.list'),
        view.call('status'),
      ]);

      const abort = (/** @type {string} */ sessionKey) => change('chat.abort', { sessionKey });
      const ofSession = (/** @type {RunningSession} */ session) => {
        const hasTree = (/** @type {string} */ subject) =>
          processes.some((it) => it.sessionKey === session.key && it.label === subject);
        const calls = session.openCalls.filter(({ subject }) => !hasTree(subject));
        const title = [
          sessionLink(session),
          ' ',
          badge(session.hasActiveRun ? 'working' : 'idle'),
          calls.map(({ subject }) => h('div', {}, h('code', { class: 'clamp' }, subject))),
        ];
        return row(
          title,
          [session.model],
          action('Stop', () => abort(session.key), { about: sessionName(session) }),
        );
      };
      const ofProcess = (
        /** @type {Running} */ { id, nodeId, kind, label, sessionKey, machine, memoryBytes, confinement, startedAtMs },
      ) => {
        // Ending an agent behind its session's back would count as a crash.
        const stop = () =>
          kind === 'agent' && sessionKey ? abort(sessionKey) : change('processes.stop', { id, nodeId });
        const title = [h('span', { class: 'kind' }, kind), ' ', h('code', {}, label)];
        const facts = [machine, memory(memoryBytes), badge(confinement), ['started ', when(startedAtMs)]];
        return row(title, facts, action('Stop', stop, { about: label }));
      };
      const branches = tree(
        [...processes, ...sessions],
        (item) => ('key' in item ? [item.key, item.parentKey] : [item.id, item.sessionKey]),
        (item) => ('key' in item ? ofSession(item) : ofProcess(item)),
      );

      const { turns, sandbox } = status;
      const total = processes.reduce((sum, { memoryBytes }) => sum + memoryBytes, 0);
      const figures = {
        Working: turns.running,
        Queued: turns.queued,
        'Process trees': processes.length,
        'Their memory': memory(total),
      };
      return [
        h(
          'dl',
          { class: 'figures' },
          Object.entries(figures).map(([name, value]) => h('div', {}, h('dt', {}, name), h('dd', {}, value))),
        ),
        silentNodes.map((name) => h('p', { class: 'warning' }, `${name} did not say what it is running.`)),
        branches || empty('Nothing is running.'),
        section(
          'Sandbox on this machine',
          h('p', { class: !sandbox.confines && 'problem' }, sandbox.summary),
          sandbox.notEnforced.map((gap) => h('p', { class: 'quiet' }, `Not enforced: ${gap}`)),
        ),
      ];
    },
    { events: ['sessions.changed', 'task'], everyMs: 2000 },
  );
}

/** @param {import('../parts/dom.js').Child} title @param {import('../parts/dom.js').Child[]} facts @param {HTMLElement} stop */
function row(title, facts, stop) {
  const shown = facts.map((fact) => fact && h('span', {}, fact));
  return h('div', { class: 'row' }, h('div', {}, h('div', {}, title), h('div', { class: 'facts' }, shown)), stop);
}
