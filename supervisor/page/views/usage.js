// Tokens and cost over the last thirty days, against the budgets.

import { chart } from '../parts/chart.js';
import { h } from '../parts/dom.js';
import { count, dollars } from '../parts/format.js';
import { choice, field, section, table } from '../parts/widgets.js';

const DAYS = 30;
const DAY_MS = 86_400_000;

/** Tokens of no known price count at the assumed one, as they do for budgets. @param {Spend} spend */
const cost = (spend) => spend.totalCost + spend.assumedCost;
/** @type {Record<Gauge['measure'], [title: string, of: (spend: Spend) => number, show: (value: number) => string]>} */
const MEASURES = {
  cost: ['Cost', cost, dollars],
  tokens: ['Tokens', (spend) => spend.totalTokens, count],
  turns: ['Turns', (spend) => spend.turns, count],
};

/** @param {import('../parts/view.js').View} view */
export function usage(view) {
  const onchange = () => report.refresh();
  const measure = choice({ cost: 'Cost', tokens: 'Tokens', turns: 'Turns' }, { onchange });
  const by = choice({ agent: 'Agent', model: 'Model', job: 'Job', session: 'Session' }, { onchange });
  const report = view.live(
    async () => {
      const { daily, rows, totals, budgets } = await view.call('usage.cost', { days: DAYS, by: by.value });
      const [title, of, show] = MEASURES[/** @type {Gauge['measure']} */ (measure.value)];
      const points = lastDays(daily.map(({ date }) => date)).map((date) => {
        const spend = daily.find((day) => day.date === date);
        const label = new Date(date).toLocaleDateString(undefined, { month: 'short', day: 'numeric', timeZone: 'UTC' });
        return { label, value: spend ? of(spend) : 0 };
      });
      return [
        h(
          'dl',
          { class: 'figures' },
          Object.values(MEASURES).map(([name, of, show]) =>
            h('div', {}, h('dt', {}, name), h('dd', {}, show(of(totals)))),
          ),
        ),
        chart(points, { title: `${title} a day`, show }),
        totals.assumedCost > 0 &&
          h(
            'p',
            { class: 'quiet' },
            `${dollars(totals.assumedCost)} of the cost is assumed, for models with no known price.`,
          ),
        budgets.length > 0 &&
          section(
            'Budgets',
            table(budgets, '', {
              Of: ({ scope, period }) => [scope, h('small', {}, period)],
              Used: ({ used, cap }) =>
                h('meter', { value: used, max: cap, low: cap * 0.8, high: cap * 0.999, optimum: 0 }),
              Cap: ({ used, cap, measure }) =>
                `${MEASURES[measure][2](used)} of ${MEASURES[measure][2](cap)} ${measure === 'cost' ? '' : measure}`,
            }),
          ),
        section(
          `By ${by.value}`,
          table(rows, 'No model has been called.', {
            Name: ({ name }) => name || '–',
            ...Object.fromEntries(
              Object.values(MEASURES).map(([name, of, show]) => [name, (/** @type {Spend} */ row) => show(of(row))]),
            ),
          }),
        ),
      ];
    },
    { everyMs: 15_000 },
  );
  return [h('div', { class: 'actions' }, field('Chart', measure), field('Group by', by)), report];
}

/** The days to chart. The supervisor's own day may be ahead of the browser's. @param {string[]} known */
function lastDays(known) {
  const now = new Date();
  const last = Math.max(Date.UTC(now.getFullYear(), now.getMonth(), now.getDate()), ...known.map(Date.parse));
  return Array.from({ length: DAYS }, (_, at) => new Date(last - (DAYS - 1 - at) * DAY_MS).toISOString().slice(0, 10));
}
