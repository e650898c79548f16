// An audio worklet: hands the microphone's samples to the page, about fifty times a second.

const { AudioWorkletProcessor, registerProcessor } = /** @type {Loose} */ (globalThis);
const FRAME_SAMPLES = 1024;

registerProcessor(
  'capture',
  class extends AudioWorkletProcessor {
    #frame = new Float32Array(FRAME_SAMPLES);
    #filled = 0;

    /** @param {Float32Array[][]} inputs */
    process([[samples = new Float32Array(128)]]) {
      this.#frame.set(samples, this.#filled);
      this.#filled = (this.#filled + samples.length) % FRAME_SAMPLES;
      if (this.#filled === 0) this.port.postMessage(this.#frame);
      return true;
    }
  },
);
