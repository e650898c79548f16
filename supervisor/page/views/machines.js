// Nodes and devices: who is in, who asks to be, and inviting more.

import { Refusal } from '../link/gateway.js';
import { pairingCode } from '../link/sign-in.js';
import { h } from '../parts/dom.js';
import { action, actions, badge, dialog, qrCode, section, table, when } from '../parts/widgets.js';

/** @typedef {import('../parts/view.js').View} View */

export const PAIRING_EVENTS = ['device', 'node'].flatMap((gate) => [`${gate}.pair.requested`, `${gate}.pair.resolved`]);

/** @param {View} view */
export function machines(view) {
  const lists = view.live(
    async (change) => {
      const [devices, nodes] = await Promise.all([view.call('device.pair.list'), view.call('node.pair.list')]);
      const waiting = [
        ...devices.pending.map((request) => ({ ...request, gate: 'device' })),
        ...nodes.pending.map((request) => ({ ...request, gate: 'node' })),
      ];
      /** @param {string} method @param {object} params @param {string} name */
      const remove = (method, params, name) =>
        action('Remove', () => change(method, params), {
          kind: 'danger',
          about: name,
          confirm: `Remove ${name}? It is cut off at once.`,
        });

      return [
        waiting.length > 0 &&
          section(
            'Waiting for approval',
            table(waiting, '', {
              Name: ({ displayName, platform, remoteIp }) => [displayName ?? platform, h('small', {}, remoteIp)],
              Code: ({ deviceId }) => (deviceId ? h('code', {}, pairingCode(deviceId)) : '–'),
              Wants: ({ scopes = [], commands }) => [...scopes, ...commands].join(', '),
              '': ({ gate, requestId }) =>
                actions(
                  action('Approve', () => change(`${gate}.pair.approve`, { requestId }), {
                    kind: 'primary',
                    about: requestId,
                  }),
                  action('Reject', () => change(`${gate}.pair.reject`, { requestId }), { about: requestId }),
                ),
            }),
          ),
        section(
          'Nodes',
          table(nodes.paired, 'A node lends agents another machine.', {
            Name: ({ displayName, platform, remoteIp }) => [
              displayName,
              h('small', {}, [platform, remoteIp].filter(Boolean).join(', ')),
            ],
            State: (node) => [
              badge(node.draining ? 'draining' : node.connected ? 'online' : 'offline'),
              node.lastSeenAtMs && h('small', {}, when(node.lastSeenAtMs)),
            ],
            Labels: ({ labels }) => labels.join(', ') || '–',
            '': ({ nodeId, displayName }) => remove('node.pair.remove', { nodeId }, displayName),
          }),
        ),
        section(
          'Browsers and other devices',
          table(
            devices.paired.filter(({ roles }) => roles.includes('operator')),
            'None.',
            {
              Name: ({ displayName, clientId, deviceId }) => [
                displayName ?? clientId,
                h('small', {}, deviceId === view.gateway.device.id ? 'This browser' : pairingCode(deviceId)),
              ],
              State: ({ connected }) => badge(connected ? 'online' : 'offline'),
              Paired: ({ approvedAtMs }) => when(approvedAtMs),
              '': ({ deviceId }) => remove('device.pair.remove', { deviceId }, pairingCode(deviceId)),
            },
          ),
        ),
      ];
    },
    { events: PAIRING_EVENTS, everyMs: 3000 },
  );

  return [
    actions(
      action('Add a node', () => inviteNode(view), { kind: 'primary' }),
      action('Add a phone or browser', () => inviteBrowser(view)),
    ),
    lists,
  ];
}

/** @param {View} view */
async function inviteNode(view) {
  const invite = await view.call('node.invite.create').catch((problem) => {
    if (!(problem instanceof Refusal && problem.details.code === 'TLS_LISTENER_CLOSED')) throw problem;
    const agrees = confirm(
      `Nodes cannot connect yet: ${problem.message}. Open port ${problem.details.port} to your network, with TLS?`,
    );
    return agrees ? view.call('node.invite.create', { open: true }) : undefined;
  });
  if (invite)
    await showCode(
      view,
      'Add a node',
      'Run this on the other machine.',
      invite.code,
      `openclaw-node join ${invite.code}`,
      invite.expiresAtMs,
    );
}

/** @param {View} view */
async function inviteBrowser(view) {
  const isLocal = ['localhost', '127.0.0.1', '[::1]'].includes(location.hostname);
  const link = await view.call('page.link.create', isLocal ? {} : { url: new URL('.', location.href) });
  const advice = link.isLocal
    ? 'This link works only on the supervisor’s machine. For a phone, the gateway must serve TLS or stand behind an HTTPS proxy.'
    : 'Scan this, or open the link. Whoever does so first gets all your rights.';
  await showCode(view, 'Add a phone or browser', advice, link.url, link.url, link.expiresAtMs);
}

/** @param {View} view @param {string} title @param {string} advice @param {string} code @param {string} text @param {number} expiresAtMs */
async function showCode(view, title, advice, code, text, expiresAtMs) {
  const { rows } = await view.call('page.qr', { text: code });
  dialog(
    title,
    h('p', {}, advice),
    qrCode(rows),
    h('pre', { class: 'command' }, text),
    h('p', { class: 'quiet' }, 'It works once, and expires ', when(expiresAtMs)),
    action('Copy', () => navigator.clipboard.writeText(text)),
  );
}
