// What a browser sees while it is not let in.

import { h } from '../parts/dom.js';

/** @param {import('./gateway.js').Gateway} gateway @param {import('./gateway.js').Refusal} refusal */
export function signIn(gateway, refusal) {
  const { code, requestId } = refusal.details;
  if (code === 'PAIRING_REQUIRED') {
    return notice(
      'Waiting for approval',
      h('p', {}, 'Open Machines on a browser that is signed in, and approve the request with this code:'),
      h('p', { class: 'pairing-code' }, pairingCode(gateway.device.id)),
      h('p', {}, 'Or, on the supervisor’s machine:'),
      h('pre', {}, `openclaw-supervisor devices approve ${requestId}`),
    );
  }
  return notice(
    'Sign in',
    code !== 'SIGN_IN_REQUIRED' && h('p', { class: 'problem', role: 'alert' }, refusal.message),
    h('p', {}, 'Run this on the supervisor’s machine, and open the link that it prints:'),
    h('pre', {}, 'openclaw-supervisor dashboard'),
    h('button', { class: 'primary', onclick: () => gateway.connect({ ask: true }) }, 'Or ask to be let in'),
  );
}

/** @param {string} title @param {...import('../parts/dom.js').Child} content */
export function notice(title, ...content) {
  return h('main', { class: 'gate' }, h('img', { src: 'page/icon.svg', alt: '' }), h('h1', {}, title), content);
}

/** Shown on both sides, so that a person approves the browser in front of them. @param {string} deviceId */
export function pairingCode(deviceId) {
  return deviceId.slice(0, 12).replace(/(.{4})(?=.)/g, '$1 ');
}
