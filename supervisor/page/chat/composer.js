// Where a message is typed. It stays there until the supervisor has it on disk.

import { fill, h } from '../parts/dom.js';
import { base64 } from '../parts/format.js';
import { action, complain } from '../parts/widgets.js';

/**
 * @typedef {{ name: string, image?: Block } & ({ text: string } | { base64: string })} Attached
 * @typedef {{ id: string, text: string, files: Attached[] }} Draft
 */

const IMAGE_TYPES = ['image/png', 'image/jpeg', 'image/gif', 'image/webp'];
/** In base64 this fits the gateway's frame of 25 MiB. */
const MAX_ATTACHED_BYTES = 17 * 2 ** 20;

/** @param {string} key @param {(draft: Draft) => Promise<void>} send @param {HTMLElement} stop */
export function composer(key, send, stop) {
  /** @type {File[]} */
  let attached = [];
  // Sending the same draft again after a broken link must not start a second turn.
  let id = sessionStorage.getItem(`id:${key}`) ?? crypto.randomUUID();
  const chips = h('div', { class: 'chips' });

  const changed = () => {
    id = crypto.randomUUID();
    sessionStorage.setItem(key, text.value);
    sessionStorage.setItem(`id:${key}`, id);
    const drop = (/** @type {File} */ file) => attach(attached.filter((other) => other !== file));
    fill(
      chips,
      attached.map((file) => action(`${file.name} ✕`, () => drop(file))),
    );
  };
  const attach = (/** @type {File[]} */ files) => {
    if (files.reduce((sum, { size }) => sum + size, 0) > MAX_ATTACHED_BYTES)
      return complain('Attachments may come to 17 MiB a message.');
    attached = files;
    changed();
  };
  /** @param {Event} event @param {FileList | null | undefined} files */
  const take = (event, files) => {
    if (!files?.length) return;
    event.preventDefault();
    attach([...attached, ...files]);
    picker.value = '';
  };

  const submit = action(
    'Send',
    async () => {
      const [typed, files] = [text.value, attached];
      if (!typed.trim() && !files.length) return;
      await send({ id, text: typed, files: await Promise.all(files.map(read)) });
      if (text.value.startsWith(typed)) text.value = text.value.slice(typed.length);
      attach(attached.filter((file) => !files.includes(file)));
    },
    { kind: 'primary' },
  );

  const onkeydown = (/** @type {KeyboardEvent} */ event) => {
    // A phone's Enter key starts a new line.
    if (event.key !== 'Enter' || event.shiftKey || event.isComposing || matchMedia('(pointer: coarse)').matches) return;
    event.preventDefault();
    submit.click();
  };
  const text = h('textarea', {
    rows: 1,
    placeholder: 'Message',
    'aria-label': 'Message',
    oninput: changed,
    onkeydown,
    onpaste: (event) => take(event, event.clipboardData?.files),
  });
  text.value = sessionStorage.getItem(key) ?? '';
  /** @type {HTMLInputElement} */
  const picker = h('input', {
    type: 'file',
    multiple: true,
    hidden: true,
    onchange: (event) => take(event, picker.files),
  });
  return h(
    'div',
    {
      class: 'composer',
      ondragover: (event) => event.preventDefault(),
      ondrop: (event) => take(event, event.dataTransfer?.files),
    },
    chips,
    picker,
    h('button', { 'aria-label': 'Attach a file', onclick: () => picker.click() }, '+'),
    text,
    stop,
    submit,
  );
}

/** Text goes into the message. The supervisor takes any other file by its content. @param {File} file @returns {Promise<Attached>} */
async function read(file) {
  const [name, text] = [file.name, utf8(await file.arrayBuffer())];
  // A PDF can be valid UTF-8.
  if (text !== undefined && !text.startsWith('%PDF-') && !text.includes('\0')) return { name, text };
  const data = await base64(file);
  const isImage = IMAGE_TYPES.includes(file.type);
  return { name, base64: data, image: isImage ? { type: 'image', mimeType: file.type, data } : undefined };
}

/** @param {ArrayBuffer} bytes */
function utf8(bytes) {
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(bytes);
  } catch {
    return undefined;
  }
}
