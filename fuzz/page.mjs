// node page.mjs SECONDS: feeds the web page's parsers, which libFuzzer cannot reach, random runs of their own marks.

import assert from 'node:assert/strict';
import { setMaxListeners } from 'node:events';

const TAGS = 'div p pre code h3 h4 hr blockquote ol ul li table thead tbody tr th td strong s em a span details summary'.split(' ');
const PIECES = [
  ...'* ** _ ~~ ` `` ``` ~~~ # > - 1. | --- [ ] ( ) ![ ]( \\ " <b> <img/onerror=x> 😀 word . 。 \u2028'.split(' '),
  ...' ,  ,\t,\n,\n,\n\n,\r\n,[ ] ,https://a.test/,javascript:, JaVaScript:,mailto:'.split(','),
];

// As much of the DOM as the parsers use.
globalThis.Node = globalThis.DocumentFragment = class {
  children = [];
  append(child) {
    this.children.push(child);
  }
  replaceChildren(fragment) {
    this.children = fragment.children;
  }
  get textContent() {
    return this.children.map((child) => child.textContent ?? child).join('');
  }
  setAttribute(name, value) {
    assert.ok(['class', 'tabindex', 'start', 'href', 'title', 'target', 'rel'].includes(name), name);
    assert.ok(name !== 'href' || ['http:', 'https:', 'mailto:'].includes(value.split(/(?<=:)/)[0].toLowerCase()), value);
  }
};
globalThis.document = { createElement: (tag) => (assert.ok(TAGS.includes(tag), tag), new Node()) };
globalThis.AudioBufferSourceNode = class {
  connect() {}
  start() {
    queueMicrotask(() => this.onended());
  }
};
// Long replies and messages of a wrong shape are expected here.
setMaxListeners(0);
console.warn = () => {};
const { markdown } = await import('../supervisor/page/parts/markdown.js');
const { Voice } = await import('../supervisor/page/talk/voice.js');
const { fromPerson } = await import('../supervisor/page/chat/messages.js');
const { fold, read } = await import('../supervisor/page/frame/surface.js');

const pick = (count) => Math.floor(Math.random() * count);
const oneOf = (choices) => choices[pick(choices.length)];
const words = (text) => text.split('word').length - 1;

function reply(text) {
  // Only a link's target and what follows a fence's opening mark are not shown.
  assert.ok(words(markdown(text).textContent) === words(text) || /\]\(|```|~~~/.test(text), 'a word was lost');
}

async function spoken(text, step) {
  let said = '';
  const voice = new Voice({ decodeAudioData: () => ({}) }, (sentence) => (said += `${sentence} `), () => {});
  for (let end = step; end < text.length; end += step) voice.follow(text.slice(0, end), false);
  voice.follow(text, true);
  await voice.finished;
  return said;
}

async function voice(text) {
  const [whole, streamed] = [await spoken(text, Infinity), await spoken(text, 1 + pick(5))];
  assert.ok(words(streamed) === words(whole) || text.includes(']('), 'streaming changed what is said');
  assert.equal(words(await spoken('> ```\n> word\n\nword\n```\n> ```\n> word\n```', 1 + pick(5))), 1, 'a quote hid a fence');
  const fence = oneOf(['`', '~']).repeat(200);
  assert.equal(words(await spoken(`word \`\`\` word\n${fence}\n${text}\n${fence}\nword`, 7)), 3, 'code is said, or prose is not');
}

function prompt(text) {
  const block = `<<<BEGIN_UNTRUSTED>>>\n${JSON.stringify({ quote: text }).replaceAll('<', '\\u003c')}\n<<<END_UNTRUSTED>>>`;
  assert.equal(fromPerson(`${block}\n\nmine`).children[0].textContent, 'mine', "a quote passed for the person's words");
}

const KEYS = 'a b 0 __proto__ constructor prototype ~1 . path key valueMap valueString Text action context'.split(' ');
const pointer = () => Array.from({ length: pick(4) }, () => `/${oneOf(KEYS)}`).join('');
function value(depth) {
  const members = () => Array.from({ length: pick(3) }, () => [oneOf(KEYS), value(depth + 1)]);
  const makers = [() => null, () => 1, pointer, () => members().map(([, it]) => it), () => Object.fromEntries(members())];
  return makers[pick(depth > 3 ? 3 : makers.length)]();
}
function message() {
  const components = pick(2) ? [{ id: 'root', component: value(0) }] : undefined;
  const kind = oneOf(['updateDataModel', 'dataModelUpdate', 'surfaceUpdate', 'deleteSurface']);
  return { [kind]: { surfaceId: 's', path: pointer(), value: value(0), contents: value(0), components } };
}

function canvas(json) {
  const [messages, path] = JSON.parse(json);
  const [surface] = fold([...messages, { updateDataModel: { surfaceId: 's', path, value: 'last' } }]);
  assert.equal(read(surface, path), 'last', 'an earlier message spoilt a later one');
  assert.equal(read(surface, `${path}/constructor`), undefined);
  assert.deepEqual([Object.prototype, Array.prototype, Object].flatMap(Object.keys), []);
}

let runs = 0;
for (const end = Date.now() + 1000 * Number(process.argv[2]); Date.now() < end; runs += 1) {
  const text = Array.from({ length: pick(60) }, () => oneOf(PIECES)).join('');
  const json = JSON.stringify([Array.from({ length: pick(5) }, message), pointer()]);
  for (const [target, input] of [[reply, text], [voice, text], [prompt, text], [canvas, json]]) {
    try {
      await target(input);
    } catch (error) {
      console.error(target.name, JSON.stringify(input));
      throw error;
    }
  }
}
console.error(`Done ${runs} runs`);
