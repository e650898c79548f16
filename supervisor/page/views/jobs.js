// Scheduled jobs, their runs, and the form that adds one.

import { fill, h } from '../parts/dom.js';
import { dateAndTime, interval } from '../parts/format.js';
import { action, actions, badge, choice, dialog, field, messageOf, section, table, when } from '../parts/widgets.js';

/** @typedef {import('../parts/view.js').View} View */

/** @param {View} view */
export function jobs(view) {
  const lists = view.live(
    async (change) => {
      const [{ jobs, total }, { entries }] = await Promise.all([
        view.call('cron.list', { includeDisabled: true }),
        view.call('cron.runs'),
      ]);
      return [
        table(jobs, 'No job is scheduled.', {
          Job: ({ name, payload }) => [
            name,
            h('small', { class: 'clamp' }, payload.message ?? payload.text ?? payload.argv?.join(' ')),
          ],
          Schedule: ({ schedule }) => describe(schedule),
          Next: ({ enabled, state }) =>
            enabled
              ? when(state.nextRunAtMs)
              : [badge(state.pausedBecause ? 'paused' : 'off'), h('small', {}, state.pausedBecause)],
          Last: ({ state }) => (state.lastRunStatus ? badge(state.lastRunStatus) : '–'),
          '': ({ id, name, enabled }) =>
            actions(
              action('Run', () => change('cron.run', { id }), { about: name }),
              action(enabled ? 'Pause' : 'Resume', () => change('cron.update', { id, patch: { enabled: !enabled } }), {
                about: name,
              }),
              action('Remove', () => change('cron.remove', { id }), {
                kind: 'danger',
                about: name,
                confirm: `Remove ${name}?`,
              }),
            ),
        }),
        total > jobs.length && h('p', { class: 'quiet' }, `These are the next ${jobs.length} of ${total}.`),
        section(
          'Runs',
          table(entries, 'No job has run yet.', {
            Job: ({ jobName }) => jobName,
            Result: ({ status, summary, error }) => [badge(status), h('small', { class: 'clamp' }, error ?? summary)],
            Delivery: ({ deliveryStatus }) => deliveryStatus.replace('-', ' '),
            When: ({ ts }) => when(ts),
          }),
        ),
      ];
    },
    { events: ['cron'], everyMs: 30_000 },
  );
  return [actions(action('Add a job', () => add(view), { kind: 'primary' })), lists];
}

/** @param {Timing} timing */
function describe(timing) {
  if (timing.kind === 'cron') return [h('code', {}, timing.expr), h('small', {}, timing.tz)];
  return timing.kind === 'every' ? `Every ${interval(timing.everyMs)}` : dateAndTime(Date.parse(timing.at));
}

const tz = Intl.DateTimeFormat().resolvedOptions().timeZone;
/** Each way to say when: its name, its field, and the schedule that the field's value means.
 * @type {Record<string, [string, string, import('../parts/dom.js').Attributes, (value: string) => Timing]>} */
const TIMINGS = {
  daily: [
    'Every day',
    'Time',
    { type: 'time', value: '08:00' },
    (time) => ({ kind: 'cron', expr: `${time.split(':').map(Number).reverse().join(' ')} * * *`, tz }),
  ],
  every: [
    'At an interval',
    'Minutes',
    { type: 'number', min: 1, value: 60 },
    (minutes) => ({ kind: 'every', everyMs: Number(minutes) * 60_000 }),
  ],
  at: ['Once', 'Date and time', { type: 'datetime-local' }, (at) => ({ kind: 'at', at: new Date(at).toISOString() })],
  cron: ['By a cron expression', 'Expression', { placeholder: '0 8 * * 1-5' }, (expr) => ({ kind: 'cron', expr, tz })],
};

/** @param {View} view */
async function add(view) {
  const [{ agents }, { accounts }] = await Promise.all([view.call('agents.list'), view.call('channels.status')]);
  const name = h('input', { required: true });
  const message = h('textarea', { required: true, rows: 3 });
  const agent = choice(Object.fromEntries(agents.map(({ id, name }) => [id, name ?? id])));
  const delivery = choice({ ...(accounts.length > 0 && { announce: 'To my chat' }), none: 'Only to the list of runs' });
  const [timingField, problem] = [h('div'), h('p', { class: 'problem', role: 'alert' })];
  let value = h('input');
  const onchange = () => {
    const [, label, attributes] = TIMINGS[timing.value];
    fill(timingField, field(label, (value = h('input', { ...attributes, required: true }))));
  };
  const timing = choice(Object.fromEntries(Object.entries(TIMINGS).map(([key, [label]]) => [key, label])), {
    onchange,
  });
  onchange();

  // Makes a second click on a slow link edit the job, where it would add another.
  const declarationKey = `page:${crypto.randomUUID()}`;
  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    const job = {
      declarationKey,
      name: name.value,
      agentId: agent.value,
      schedule: TIMINGS[timing.value][3](value.value),
      sessionTarget: 'isolated',
      payload: { kind: 'agentTurn', message: message.value },
      delivery: { mode: delivery.value },
    };
    view.call('cron.add', job).then(
      () => box.close(),
      (error) => fill(problem, messageOf(error)),
    );
  };
  const box = dialog(
    'Add a job',
    h(
      'form',
      { onsubmit, oninput: () => fill(problem) },
      field('Name', name),
      field('What the agent should do', message),
      agents.length > 1 && field('Agent', agent),
      field('When', timing),
      timingField,
      field('Send the result', delivery),
      problem,
      h('button', { class: 'primary' }, 'Add'),
    ),
  );
}
