// The files that go with replies. Each can be saved; pictures, recordings and video are shown too.

import { fill, h } from '../parts/dom.js';
import { action, messageOf } from '../parts/widgets.js';

/** @type {Record<string, 'img' | 'audio' | 'video' | undefined>} */
const PLAYERS = { image: 'img', audio: 'audio', video: 'video' };
/** Older files wait for a click, so that a long conversation opens quickly. */
const FETCHED_UNASKED = 10;
const TIME_TO_SAVE_MS = 60_000;

export class Enclosures {
  /** Kept from one drawing to the next, so that nothing is fetched twice and what plays goes on. @type {Map<string, HTMLElement>} */
  #drawn = new Map();
  #view;

  /** @param {import('../parts/view.js').View} view */
  constructor(view) {
    this.#view = view;
  }

  /** An element for each file of `messages`, by its id. @param {Message[]} messages */
  draw(messages) {
    const files = messages.flatMap(({ media }) => media ?? []);
    const firstRecent = files.length - FETCHED_UNASKED;
    this.#drawn = new Map(
      files.map((file, at) => [file.id, this.#drawn.get(file.id) ?? this.#figure(file, at >= firstRecent)]),
    );
    return this.#drawn;
  }

  /** @param {Enclosure} file @param {boolean} isRecent */
  #figure({ id, name, mimeType }, isRecent) {
    const fetchIt = async () => (await this.#view.call('media.get', { id })).base64;
    const [tag, preview] = [PLAYERS[mimeType.split('/')[0]], h('div')];
    if (tag) {
      const button = action('Show', () => show(), { about: name });
      const show = async () => {
        try {
          const src = `data:${mimeType.split(';')[0]};base64,${await fetchIt()}`;
          const onerror = () => fill(preview, h('p', { class: 'note' }, 'This browser cannot show it.'));
          const named = tag === 'img' ? { alt: name } : { controls: true, 'aria-label': name };
          fill(preview, h(tag, { src, onerror, ...named }));
        } catch (problem) {
          fill(preview, h('p', { class: 'note problem' }, messageOf(problem)), button);
        }
      };
      if (isRecent) show();
      else fill(preview, button);
    }
    const saver = action('Save', async () => save(name, await fetchIt()), { about: name });
    return h('figure', { class: 'enclosure' }, preview, h('figcaption', {}, name, ' ', saver));
  }
}

/** @param {string} name @param {string} base64 */
function save(name, base64) {
  const bytes = Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0));
  // Under its own type, an agent's HTML could be opened with the page's origin.
  const href = URL.createObjectURL(new Blob([bytes], { type: 'application/octet-stream' }));
  h('a', { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), TIME_TO_SAVE_MS);
}
