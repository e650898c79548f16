// Stored messages as elements.

import { h } from '../parts/dom.js';
import { markdown } from '../parts/markdown.js';
import { image, ToolCall } from './tool-call.js';

/** Names, quotes and files that came with a message. */
const CONTEXT = /<<<BEGIN_UNTRUSTED>>>\n([^\n]*)\n<<<END_UNTRUSTED>>>\s*/g;

/** @param {Message[]} messages @param {Map<string, HTMLElement>} enclosures */
export function transcript(messages, enclosures) {
  /** @type {Map<string | undefined, ToolCall>} */
  const calls = new Map();
  let answersShell = false;
  /** @param {Block} block */
  const fromAgent = (block) => {
    if (block.type === 'thinking') return thought(block.thinking);
    if (block.type === 'image') return image(block);
    if (block.type === 'text')
      return answersShell
        ? h('pre', { tabindex: 0 }, block.text)
        : h('div', { class: 'message' }, markdown(block.text));
    const call = new ToolCall(block.name, block.arguments);
    calls.set(block.id, call);
    return call.element;
  };
  return messages.map(({ role, content, toolCallId, isError, media }) => {
    const parts = blocksOf(content);
    if (role === 'assistant') return [parts.map(fromAgent), media?.map(({ id }) => enclosures.get(id))];
    if (role === 'toolResult') return void calls.get(toolCallId)?.finish(parts, isError);
    answersShell = parts[0]?.type === 'text' && parts[0].text.startsWith('! ');
    return fromPerson(content);
  });
}

/** @param {Message['content']} content */
export function fromPerson(content) {
  const show = (/** @type {Block} */ block) => {
    if (block.type === 'image') return image(block);
    if (block.type !== 'text') return null;
    const context = [...block.text.matchAll(CONTEXT)].map(([, json]) =>
      h('details', {}, h('summary', {}, 'Sent along'), h('pre', {}, json)),
    );
    return [h('p', {}, block.text.replace(CONTEXT, '')), context];
  };
  return h('div', { class: 'message from-person' }, blocksOf(content).map(show));
}

/** @param {string | Text} text */
export function thought(text) {
  return h('details', { class: 'thought' }, h('summary', {}, 'Thinking'), h('p', {}, text));
}

/** @param {Message['content']} content @returns {Block[]} */
function blocksOf(content) {
  return typeof content === 'string' ? [{ type: 'text', text: content }] : content;
}
