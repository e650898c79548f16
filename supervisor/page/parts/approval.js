// The card of a pending approval.

import { h } from './dom.js';
import { action, actions, sessionLink, when } from './widgets.js';

const ANSWERS = {
  'allow-once': ['Allow once', 'primary'],
  'allow-always': ['Always allow', ''],
  deny: ['Deny', 'danger'],
};
export const APPROVAL_EVENTS = ['exec.approval.requested', 'exec.approval.resolved'];

/** @param {Approval} approval @param {(method: string, params: object) => Promise<unknown>} call */
export function approvalCard({ id, expiresAtMs, request }, call) {
  const facts = {
    Opens: request.opens && h('strong', { class: 'problem' }, request.opens),
    Why: request.reason,
    Where: [request.machine, request.cwd].filter(Boolean).join(': '),
    Session: request.sessionKey ? sessionLink({ key: request.sessionKey }) : request.agentId,
    'Asked by': request.askedBy,
    'Always allows': request.grants.join('; '),
    Expires: when(expiresAtMs),
  };
  const answer = (/** @type {keyof typeof ANSWERS} */ decision) => {
    const [label, kind] = ANSWERS[decision];
    return action(label, () => call('exec.approval.resolve', { id, decision }), { kind, about: id });
  };
  return h(
    'article',
    { class: 'approval', 'aria-label': 'Approval' },
    h('h3', {}, 'May this run?'),
    h('pre', { class: 'command' }, request.command),
    request.preview && h('pre', { class: 'output', tabindex: 0 }, request.preview),
    h(
      'dl',
      {},
      Object.entries(facts).map(([name, value]) => value && [h('dt', {}, name), h('dd', {}, value)]),
    ),
    actions(request.allowedDecisions.map(answer)),
  );
}
