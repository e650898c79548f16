// Subagents, scheduled runs and other background work, each under its parent.

import { h } from '../parts/dom.js';
import { action, badge, empty, sessionLink, tree, when } from '../parts/widgets.js';

/** @param {import('../parts/view.js').View} view */
export function tasks(view) {
  return view.live(
    async (change) => {
      const { tasks } = await view.call('tasks.list', { limit: 200 });
      const show = (/** @type {Task} */ task) =>
        h(
          'div',
          { class: 'row' },
          h(
            'div',
            {},
            h('div', {}, badge(task.status), ' ', task.title),
            h(
              'div',
              { class: 'facts' },
              h('span', {}, task.kind),
              sessionLink({ key: task.childSessionKey }),
              when(task.endedAt ?? task.createdAt),
            ),
            h('small', {}, task.terminalSummary ?? task.progressSummary),
          ),
          !task.endedAt && action('Cancel', () => change('tasks.cancel', { taskId: task.id }), { about: task.title }),
        );
      return (
        tree(tasks, (task) => [task.id, task.parentTaskId], show) || empty('No background work in the last seven days.')
      );
    },
    { events: ['task'], everyMs: 5000 },
  );
}
