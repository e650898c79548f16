// The WebSocket to the supervisor: signing in, requests, events, and coming back after a break.

import { describeBrowser } from './device.js';

const CLIENT = { id: 'openclaw-supervisor-page', mode: 'ui', platform: 'web' };
const SCOPES = ['operator.admin'];
const CALL_DEADLINE_MS = 60_000;
/** The gateway ticks every 30 seconds. */
const SILENCE_MS = 75_000;
const LONGEST_PAUSE_MS = 10_000;
const APPROVAL_POLL_MS = 2000;

/** @typedef {{ link?: string, ask?: boolean, spent?: Refusal }} How A link's token, a wish to be approved, or why a link failed. */

export class Refusal extends Error {
  /** @param {{ message: string, code?: string, details?: Loose }} error */
  constructor(error) {
    super(error.message);
    this.isPassing = error.code === 'UNAVAILABLE';
    this.details = error.details ?? {};
  }
}

/** Raises the gateway's own events, and `online`, `offline` and `refused`. */
export class Gateway extends EventTarget {
  isOnline = false;
  /** @type {WebSocket | undefined} */
  #socket;
  /** @type {Map<string, { resolve(payload: Loose): void, reject(error: Error): void }>} */
  #calls = new Map();
  #pauseMs = 250;
  /** Either the next attempt, or the end of our patience with a silent socket. */
  #timer = 0;

  /** @param {import('./device.js').DeviceKey} device */
  constructor(device) {
    super();
    this.device = device;
    // A phone freezes a hidden page, and its socket may have died meanwhile.
    document.addEventListener('visibilitychange', () => {
      if (!document.hidden && this.isOnline) this.call('health', {}, 3000).catch(() => this.connect());
    });
  }

  /** @param {How} how */
  connect(how = {}) {
    this.#hangUp();
    const url = new URL('.', location.href);
    url.protocol = url.protocol.replace('http', 'ws');
    const socket = (this.#socket = new WebSocket(url));
    this.#reconnectIn(SILENCE_MS, how);
    socket.onmessage = ({ data }) => {
      this.#reconnectIn(SILENCE_MS);
      const frame = JSON.parse(data);
      if (frame.type === 'res') {
        const call = this.#calls.get(frame.id);
        if (frame.ok) call?.resolve(frame.payload);
        else call?.reject(new Refusal(frame.error));
      } else if (frame.event === 'connect.challenge') {
        this.#signIn(frame.payload, how);
      } else {
        this.#raise(frame.event, frame.payload);
      }
    };
    socket.onclose = () => this.#retry(this.isOnline ? {} : how);
  }

  /**
   * @template {string} Method
   * @param {Method} method @param {object} params @returns {Promise<Results[Method]>}
   */
  call(method, params = {}, deadlineMs = CALL_DEADLINE_MS) {
    if (!this.isOnline && method !== 'connect') return Promise.reject(new Error('The supervisor cannot be reached.'));
    const id = crypto.randomUUID();
    let deadline = 0;
    return new Promise((resolve, reject) => {
      deadline = setTimeout(() => reject(new Error('The supervisor did not answer in time.')), deadlineMs);
      this.#calls.set(id, { resolve, reject });
      this.#socket?.send(JSON.stringify({ type: 'req', id, method, params }));
    }).finally(() => {
      clearTimeout(deadline);
      this.#calls.delete(id);
    });
  }

  /** @param {string} event @param {(payload: Loose) => void} listener @param {AbortSignal} [signal] */
  on(event, listener, signal) {
    this.addEventListener(event, (raised) => listener(/** @type {CustomEvent} */ (raised).detail), { signal });
  }

  /** @param {{ nonce: string, ts: number }} challenge @param {How} how */
  async #signIn({ nonce, ts }, { link, ask, spent }) {
    const { id, publicKey, sign } = this.device;
    const signed = [
      'v3',
      id,
      CLIENT.id,
      CLIENT.mode,
      'operator',
      SCOPES.join(),
      ts,
      link ?? '',
      nonce,
      CLIENT.platform,
      '',
    ];
    try {
      await this.call('connect', {
        minProtocol: 4,
        maxProtocol: 4,
        client: { ...CLIENT, displayName: describeBrowser() },
        scopes: SCOPES,
        caps: ask ? ['tool-events', 'ask-to-pair'] : ['tool-events'],
        auth: { bootstrapToken: link },
        device: { id, publicKey, nonce, signedAt: ts, signature: await sign(signed.join('|')) },
      });
    } catch (error) {
      // A broken socket has its own retry.
      if (!(error instanceof Refusal) || error.isPassing) return;
      // This browser may be the one that used the link.
      if (error.details.code === 'AUTH_BOOTSTRAP_TOKEN_INVALID') return this.connect({ spent: error });
      this.#hangUp();
      if (error.details.code === 'PAIRING_REQUIRED') this.#reconnectIn(APPROVAL_POLL_MS);
      this.#raise('refused', (error.details.code === 'SIGN_IN_REQUIRED' && spent) || error);
      return;
    }
    this.isOnline = true;
    this.#pauseMs = 250;
    this.#raise('online');
  }

  /** @param {object} how */
  #retry(how) {
    this.#hangUp();
    this.#raise('offline');
    this.#reconnectIn(this.#pauseMs * (1 + Math.random()), how);
    this.#pauseMs = Math.min(this.#pauseMs * 2, LONGEST_PAUSE_MS / 2);
  }

  /** @param {number} ms @param {object} [how] */
  #reconnectIn(ms, how) {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.connect(how), ms);
  }

  #hangUp() {
    clearTimeout(this.#timer);
    if (this.#socket) Object.assign(this.#socket, { onmessage: null, onclose: null }).close();
    this.#socket = undefined;
    if (this.isOnline) this.#raise('offline');
    this.isOnline = false;
    for (const call of this.#calls.values()) call.reject(new Error('The connection to the supervisor broke.'));
  }

  /** @param {string} event @param {unknown} [detail] */
  #raise(event, detail) {
    this.dispatchEvent(new CustomEvent(event, { detail }));
  }
}
