// What waits for an answer, what was allowed for good, and what was decided.

import { APPROVAL_EVENTS, approvalCard } from '../parts/approval.js';
import { h } from '../parts/dom.js';
import { action, badge, empty, section, table, when } from '../parts/widgets.js';

const PAGE = 50;
const MOST_DECISIONS = 1000;

/** @param {import('../parts/view.js').View} view */
export function approvals(view) {
  const pending = view.live(
    async (change) => {
      const cards = await view.call('exec.approval.list');
      return cards.length ? cards.map((card) => approvalCard(card, change)) : empty('Nothing is waiting for you.');
    },
    { events: APPROVAL_EVENTS, everyMs: 60_000 },
  );

  const grants = view.live(
    async (change) => {
      const [{ grants }, { paired }] = await Promise.all([view.call('exec.grants.list'), view.call('node.pair.list')]);
      const nodeName = (/** @type {string} */ id) =>
        paired.find(({ nodeId }) => nodeId === id)?.displayName ?? 'a removed node';
      return table(grants, '“Always allow” on a card stores its rule here.', {
        Rule: ({ rule }) => h('code', {}, rule),
        Kind: ({ kind }) => kind,
        Agent: ({ agentId }) => agentId.replace(/@(.*)/, (_, node) => ` on ${nodeName(node)}`),
        '': ({ id, agentId, rule }) =>
          action('Revoke', () => change('exec.grants.revoke', { id, agentId }), { about: rule }),
      });
    },
    { events: APPROVAL_EVENTS, everyMs: 5000 },
  );

  let limit = PAGE;
  const audit = view.live(
    async () => {
      const { decisions } = await view.call('audit.decisions', { limit });
      const older = () => {
        limit += PAGE;
        return audit.refresh();
      };
      return [
        table(decisions, 'No agent has called a tool yet.', {
          What: ({ subject }) => h('code', { class: 'clamp' }, subject),
          Verdict: ({ allowed }) => badge(allowed ? 'allowed' : 'denied'),
          By: ({ decidedBy, reason }) => [decidedBy, h('small', {}, reason)],
          For: ({ askedBy }) => askedBy,
          Ended: ({ outcome, allowed }) => outcome ?? (allowed ? 'not yet' : '–'),
          When: ({ atMs }) => when(atMs),
        }),
        decisions.length === limit && limit < MOST_DECISIONS && action('Show older', older),
      ];
    },
    { events: APPROVAL_EVENTS, everyMs: 5000 },
  );

  return [pending, section('Allowed for good', grants), section('Audit trail', audit)];
}
