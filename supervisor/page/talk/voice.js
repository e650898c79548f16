// Speaks one reply, a sentence at a time, while it is still being written.

import { markdown, withoutCode } from '../parts/markdown.js';

/** The rest of a long reply is for reading. */
const MOST_CHARS = 4000;
const SENTENCE_END = /[.!?…](?=\s)|[。！？\n]/g;

export class Voice {
  #takenChars = 0;
  #stopping = new AbortController();
  /** Each sentence is made while the one before it plays. @type {Promise<unknown>} */
  #previousBegun = Promise.resolve();
  /** Settles when all that was handed over has been said. @type {Promise<unknown>} */
  finished = Promise.resolve();

  /** @param {AudioContext} audio @param {(text: string) => Promise<ArrayBuffer>} synthesize @param {() => void} onSound */
  constructor(audio, synthesize, onSound) {
    this.audio = audio;
    this.synthesize = synthesize;
    this.onSound = onSound;
  }

  /** @param {string} text All of the reply so far. @param {boolean} isWhole */
  follow(text, isWhole) {
    const prose = withoutCode(text).slice(0, MOST_CHARS);
    const last = [...prose.matchAll(SENTENCE_END)].at(-1);
    const end = isWhole ? prose.length : last ? last.index + 1 : 0;
    if (end <= this.#takenChars) return;
    const words = prose
      .slice(this.#takenChars, end)
      // These open no block here, though a sentence that begins with them looks like one.
      .replace(/`{3,}|~{3,}/g, ' ')
      .split('\n')
      .map((line) => markdown(line).textContent)
      .join('\n')
      .trim();
    this.#takenChars = end;
    if (/[\p{L}\p{N}]/u.test(words)) this.#say(words);
  }

  stop() {
    this.#stopping.abort();
  }

  /** @param {string} words */
  #say(words) {
    const { signal } = this.#stopping;
    const sound = this.#previousBegun.then(async () =>
      signal.aborted ? null : this.audio.decodeAudioData(await this.synthesize(words)),
    );
    const due = Promise.all([sound, this.finished]);
    this.#previousBegun = due;
    this.finished = due.then(([buffer]) => {
      if (signal.aborted) return undefined;
      const source = new AudioBufferSourceNode(this.audio, { buffer });
      source.connect(this.audio.destination);
      source.start();
      signal.addEventListener('abort', () => source.stop());
      this.onSound();
      return new Promise((resolve) => (source.onended = resolve));
    });
    // Whoever waits for the end hears of a failure.
    this.finished.catch(() => {});
  }
}
