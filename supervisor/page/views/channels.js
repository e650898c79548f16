// How each chat account is doing, and who may write to it.

import { h } from '../parts/dom.js';
import { action, actions, badge, section, table, when } from '../parts/widgets.js';

/** @param {import('../parts/view.js').View} view */
export function channels(view) {
  return view.live(
    async (change) => {
      const [{ accounts }, { requests, paired, hasOwner }] = await Promise.all([
        view.call('channels.status'),
        view.call('channels.pairing.list'),
      ]);
      const who = (/** @type {Sender} */ { name, channel, senderId }) => [
        name,
        h('small', {}, `${channel}:${senderId}`),
      ];
      /** @param {string} label @param {Sender} sender */
      const remove = (label, { channel, senderId }) =>
        action(label, () => change('channels.pairing.remove', { channel, senderId }), {
          about: `${channel}:${senderId}`,
        });
      /** @param {string} label @param {Sender} sender @param {boolean} makeOwner */
      const approve = (label, { channel, code }, makeOwner) =>
        action(label, () => change('channels.pairing.approve', { channel, code, makeOwner }), { about: code });

      return [
        table(accounts, 'No chat account is set up. `openclaw-supervisor onboard` connects one.', {
          Account: ({ channel, accountId }) => [channel, h('small', {}, accountId)],
          State: ({ state, lastError }) => [badge(state), h('small', {}, lastError)],
          'Last heard': ({ lastAliveAtMs }) => when(lastAliveAtMs),
          Restarts: ({ restarts }) => restarts,
          Unsent: ({ queued }) => queued,
        }),
        requests.length > 0 &&
          section(
            'Asking to be let in',
            table(requests, '', {
              Sender: who,
              Code: ({ code }) => h('code', {}, code),
              '': (sender) =>
                actions(
                  !hasOwner && approve('This is me', sender, true),
                  approve('Let in', sender, false),
                  remove('Reject', sender),
                ),
            }),
          ),
        paired.length > 0 &&
          section('Let in', table(paired, '', { Sender: who, '': (sender) => remove('Remove', sender) })),
      ];
    },
    { everyMs: 3000 },
  );
}
