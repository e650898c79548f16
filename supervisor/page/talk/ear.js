// Cuts the microphone's sound into utterances. Silence never leaves the browser.

const SPEECH_RATE = 16_000;
/** Loudness is the root mean square of samples between -1 and 1. */
const QUIETEST_SPEECH = 0.015;
const TIMES_THE_NOISE = 3;
const ONSET_S = 0.15;
/** Kept from before the onset, so that the first syllable is whole. */
const LEAD_S = 0.45;
const PAUSE_S = 0.8;
const LONGEST_S = 60;

/**
 * Listens until `signal` is aborted.
 * @param {AudioContext} audio @param {AbortSignal} signal
 * @param {{ onSpeech(): void, onUtterance(wav: Promise<Blob>): void }} listener
 */
export async function listen(audio, signal, { onSpeech, onUtterance }) {
  // Without echo cancellation the agent's own voice would interrupt it.
  const microphone = await navigator.mediaDevices.getUserMedia({
    audio: { channelCount: 1, echoCancellation: true, noiseSuppression: true },
  });
  const release = () => microphone.getTracks().forEach((track) => track.stop());
  if (signal.aborted) return release();
  signal.addEventListener('abort', release);
  await audio.audioWorklet.addModule('page/talk/capture.js');
  const capture = new AudioWorkletNode(audio, 'capture', { numberOfOutputs: 0 });
  audio.createMediaStreamSource(microphone).connect(capture);

  /** @type {Float32Array<ArrayBuffer>[]} */
  let frames = [];
  let [isSpeech, loudFor, quietFor, noise] = [false, 0, 0, 0];
  capture.port.onmessage = (/** @type {MessageEvent<Float32Array<ArrayBuffer>>} */ { data: frame }) => {
    const seconds = frame.length / audio.sampleRate;
    const loudness = Math.sqrt(frame.reduce((sum, sample) => sum + sample * sample, 0) / frame.length);
    const isLoud = loudness > Math.max(QUIETEST_SPEECH, noise * TIMES_THE_NOISE);
    // The estimate falls quickly and rises slowly, so that it follows the room and not the voice.
    noise += (loudness - noise) * (loudness < noise ? 0.2 : 0.001);
    [loudFor, quietFor] = isLoud ? [loudFor + seconds, 0] : [0, quietFor + seconds];
    frames.push(frame);

    if (!isSpeech) {
      frames = frames.slice(-Math.ceil(LEAD_S / seconds));
      isSpeech = loudFor >= ONSET_S;
      if (isSpeech) onSpeech();
    } else if (quietFor >= PAUSE_S || frames.length * seconds >= LONGEST_S) {
      isSpeech = false;
      onUtterance(wav(frames.splice(0), audio.sampleRate));
    }
  };
}

/** 16-bit mono at 16 kHz, which every transcriber takes. @param {Float32Array<ArrayBuffer>[]} frames @param {number} sampleRate */
async function wav(frames, sampleRate) {
  const buffer = new AudioBuffer({ length: frames.length * frames[0].length, sampleRate });
  frames.forEach((frame, at) => buffer.copyToChannel(frame, 0, at * frame.length));
  const resampler = new OfflineAudioContext(1, Math.ceil(buffer.duration * SPEECH_RATE), SPEECH_RATE);
  const source = new AudioBufferSourceNode(resampler, { buffer });
  source.connect(resampler.destination);
  source.start();
  const samples = Int16Array.from(
    (await resampler.startRendering()).getChannelData(0),
    (it) => Math.max(-1, Math.min(1, it)) * 0x7fff,
  );

  const [short, long] = [
    (/** @type {number} */ it) => Uint16Array.of(it),
    (/** @type {number} */ it) => Uint32Array.of(it),
  ];
  const [PCM, channels, bytesASample] = [1, 1, 2];
  const format = [
    short(PCM),
    short(channels),
    long(SPEECH_RATE),
    long(SPEECH_RATE * bytesASample),
    short(bytesASample),
    short(16),
  ];
  return new Blob([
    'RIFF',
    long(36 + samples.byteLength),
    'WAVEfmt ',
    long(16),
    ...format,
    'data',
    long(samples.byteLength),
    samples,
  ]);
}
