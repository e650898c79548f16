// A view's share of the page. Its listeners and timers end when the person goes elsewhere.

import { fill, h } from './dom.js';
import { messageOf } from './widgets.js';

export class View {
  /** @param {import('../link/gateway.js').Gateway} gateway @param {AbortSignal} signal @param {string} argument From the address. */
  constructor(gateway, signal, argument) {
    this.gateway = gateway;
    this.signal = signal;
    this.argument = argument;
    this.call = gateway.call.bind(gateway);
  }

  /** @param {string} event @param {(payload: Loose) => void} listener */
  on(event, listener) {
    this.gateway.on(event, listener, this.signal);
  }

  /**
   * Runs `work` now, after a reconnection, on `events`, and every `everyMs` while the page is seen. It never overlaps itself.
   * @param {() => Promise<void>} work @param {{ events?: string[], everyMs?: number }} when
   */
  repeat(work, { events = [], everyMs }) {
    /** @type {Promise<void> | undefined} */
    let running;
    let isStale = false;
    const run = () => {
      isStale = true;
      running ??= (async () => {
        while (isStale && !this.signal.aborted) {
          isStale = false;
          await work();
        }
      })().finally(() => (running = undefined));
      return running;
    };
    for (const event of ['online', ...events]) this.on(event, run);
    if (everyMs) {
      const timer = setInterval(() => document.hidden || run(), everyMs);
      this.signal.addEventListener('abort', () => clearInterval(timer));
    }
    run();
    return run;
  }

  /**
   * An element that keeps up with the supervisor. `render` gets a function that makes a call and then refreshes.
   * @param {(change: (method: string, params: object) => Promise<void>) => Promise<import('./dom.js').Child>} render
   * @param {{ events?: string[], everyMs?: number }} when
   */
  live(render, when = {}) {
    const element = h('div');
    const refresh = this.repeat(async () => {
      if (!this.gateway.isOnline) return;
      const change = async (/** @type {string} */ method, /** @type {object} */ params) => {
        await this.call(method, params).finally(() => refresh());
      };
      const content = await render(change).catch((problem) => h('p', { class: 'problem' }, messageOf(problem)));
      update(element, h('div', {}, content));
    }, when);
    return Object.assign(element, { refresh });
  }
}

/** Leaves the element alone if nothing changed, and else keeps the keyboard's place. @param {Element} shown @param {Element} fresh */
function update(shown, fresh) {
  if (shown.isEqualNode(fresh)) return;
  const name = (/** @type {Element | null} */ control) => control?.ariaLabel ?? control?.textContent;
  const focused = shown.contains(document.activeElement) && name(document.activeElement);
  fill(shown, [...fresh.childNodes]);
  const controls = /** @type {HTMLElement[]} */ ([...shown.querySelectorAll('a, button')]);
  controls.find((control) => name(control) === focused)?.focus();
}
