// Talk mode: what is said goes to the session, the reply is spoken, and speaking again interrupts it.

import { fill, h } from '../parts/dom.js';
import { base64 } from '../parts/format.js';
import { action, complain } from '../parts/widgets.js';
import { listen } from './ear.js';
import { Voice } from './voice.js';

/** @typedef {import('../parts/view.js').View} View */
/** @typedef {(draft: import('../chat/composer.js').Draft) => Promise<void>} Send */

/** Empty unless the supervisor can transcribe. @param {View} view @param {Send} send */
export function talkControl(view, send) {
  const state = h('span', { class: 'quiet', role: 'status' });
  /** @type {AbortController | undefined} */
  let talking;
  let canSpeak = false;
  const end = () => {
    talking?.abort();
    talking = undefined;
    fill(state);
    fill(toggle, 'Talk');
  };
  const toggle = action('Talk', async () => {
    if (talking) return end();
    const signal = AbortSignal.any([view.signal, (talking = new AbortController()).signal]);
    fill(toggle, 'End talk');
    await converse(view, signal, send, canSpeak, (text) => signal.aborted || fill(state, text)).catch((problem) => {
      end();
      throw problem;
    });
  });
  const control = h('div', { class: 'talk', hidden: true }, state, toggle);
  const ask = async () => {
    const status = await view.call('talk.status');
    [control.hidden, canSpeak] = [!status.canTranscribe, status.canSpeak];
  };
  // It is asked again once the link is back.
  view.repeat(() => ask().catch(() => {}), {});
  return control;
}

/** @param {View} view @param {AbortSignal} signal @param {Send} send @param {boolean} canSpeak @param {(state: string) => void} show */
async function converse(view, signal, send, canSpeak, show) {
  const audio = new AudioContext();
  signal.addEventListener('abort', () => audio.close());
  /** @type {{ runId: string, text: string, voice: Voice | undefined } | undefined} */
  let awaited;
  /** Utterances are sent in the order in which they were said. */
  let sending = Promise.resolve();

  const synthesize = async (/** @type {string} */ text) => {
    const { audioBase64 } = await view.call('talk.speak', { text });
    return Uint8Array.from(atob(audioBase64), (char) => char.charCodeAt(0)).buffer;
  };
  const hush = () => {
    awaited?.voice?.stop();
    awaited = undefined;
  };
  const pass = async (/** @type {Promise<Blob>} */ wav) => {
    show('Thinking');
    const heard = await view.call('talk.transcribe', { audioBase64: await base64(await wav), mimeType: 'audio/wav' });
    // A mishearing must not become a command.
    const text = heard.text.replace(/^[\s!/]+/, '');
    if (!text || signal.aborted) return show('Listening');
    hush();
    const id = crypto.randomUUID();
    awaited = {
      runId: id,
      text: '',
      voice: canSpeak ? new Voice(audio, synthesize, () => show('Speaking')) : undefined,
    };
    await send({ id, text, files: [] });
  };
  const fail = (/** @type {unknown} */ problem) => {
    complain(problem);
    show('Listening');
  };

  view.gateway.on(
    'chat',
    async ({ runId, state, message }) => {
      const reply = awaited;
      if (!reply || reply.runId !== runId) return;
      const text = message?.content[0]?.text ?? '';
      // A delta has the whole turn's text, and the final event only its last message.
      if (state === 'delta' || !reply.text) reply.text = text;
      if (state === 'aborted') reply.voice?.stop();
      reply.voice?.follow(reply.text, state !== 'delta');
      if (state === 'delta') return;
      await reply.voice?.finished.catch(complain);
      if (awaited === reply) show('Listening');
    },
    signal,
  );

  await listen(audio, signal, {
    onSpeech: () => {
      hush();
      show('Hearing you');
    },
    onUtterance: (wav) => (sending = sending.then(() => pass(wav)).catch(fail)),
  });
  show('Listening');
}
