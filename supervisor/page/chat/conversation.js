// A session's stored messages, followed by the runs that are still going on.

import { fill, h } from '../parts/dom.js';
import { markdown } from '../parts/markdown.js';
import { action, complain } from '../parts/widgets.js';
import { Enclosures } from './enclosures.js';
import { fromPerson, thought, transcript } from './messages.js';
import { ToolCall } from './tool-call.js';

const PAGE = 100;
const MOST_MESSAGES = 1000;
const KEPT_NOTES = 20;

/** One message's turn, as its events arrive. */
class Run {
  element = h('div', { class: 'run' });
  /** A chat command is answered without a turn, and so is in no transcript. */
  hasBegun = false;
  hasEnded = false;
  hasPrompt = false;
  /** @type {Map<string, ToolCall>} */
  #calls = new Map();
  /** Each event has the turn's whole text. What came before the last tool call is on the page already. */
  #settledChars = 0;
  #seenChars = 0;
  /** @type {HTMLElement | undefined} */
  #text;
  /** @type {Text | undefined} */
  #thought;

  /** @param {Message['content']} content */
  prompt(content) {
    if (!this.hasPrompt) this.element.prepend(fromPerson(content));
    this.hasPrompt = true;
  }

  /** @param {string} stream @param {Loose} data */
  hear(stream, data) {
    if (stream === 'lifecycle') this.hasBegun ||= data.phase === 'start';
    else this.hasBegun = true;

    if (stream === 'prompt') {
      this.prompt(data.text);
    } else if (stream === 'assistant') {
      this.#seenChars = data.text.length;
      this.#text ??= this.element.appendChild(h('div', { class: 'message' }));
      fill(this.#text, markdown(data.text.slice(this.#settledChars)));
    } else if (stream === 'thinking') {
      if (!this.#thought) this.element.append(thought((this.#thought = new Text())));
      this.#thought.appendData(data.delta);
    } else if (stream === 'tool' && data.phase === 'start') {
      const call = new ToolCall(data.name, data.args);
      this.#calls.set(data.toolCallId, call);
      this.element.append(call.element);
      [this.#settledChars, this.#text, this.#thought] = [this.#seenChars, undefined, undefined];
    } else if (stream === 'tool') {
      this.#calls.get(data.toolCallId)?.finish(data.result.content, data.isError);
    }
  }
}

export class Conversation {
  #stored = h('div');
  #notes = h('div');
  #live = h('div');
  element = h('div', {}, this.#stored, this.#notes, this.#live);
  /** @type {Map<string, Run>} */
  #runs = new Map();
  /** @type {Session | undefined} */
  #session;
  #limit = PAGE;
  #view;
  #key;
  #onChange;
  #reload;
  #enclosures;

  /**
   * @param {import('../parts/view.js').View} view @param {string} key
   * @param {(session: Session | undefined, isBusy: boolean) => void} onChange
   */
  constructor(view, key, onChange) {
    this.#view = view;
    this.#key = key;
    this.#enclosures = new Enclosures(view);
    this.#onChange = onChange;
    view.on(
      'agent',
      ({ sessionKey, runId, stream, data }) => sessionKey === key && this.#run(runId).hear(stream, data),
    );
    view.on('chat', (event) => event.sessionKey === key && event.state !== 'delta' && this.#end(event));
    // Whatever ended meanwhile is in the transcript, and whatever goes on will be heard again.
    view.on('online', () => this.#runs.forEach((run) => (run.hasEnded = true)));
    this.#reload = view.repeat(() => this.#load().catch(complain), {});
    this.#announce();
  }

  /** @param {import('./composer.js').Draft} draft */
  async send({ id, text, files }) {
    const run = this.#run(id);
    const images = files.flatMap((file) => file.image ?? []);
    const listed = files.filter((file) => !file.image).map(({ name }) => `📎 ${name}`);
    run.prompt([{ type: 'text', text: [text, ...listed].join('\n') }, ...images]);
    const attachments = files.flatMap((file) =>
      'base64' in file ? [{ fileName: file.name, content: file.base64 }] : [],
    );
    const resources = files.flatMap((file) => ('text' in file ? [{ uri: file.name, text: file.text }] : []));
    try {
      const message = { sessionKey: this.#key, message: text, idempotencyKey: id, attachments, resources };
      const { status } = /** @type {{ status: string }} */ (await this.#view.call('chat.send', message));
      // A repeat of what had arrived after all raises no event.
      if (status !== 'started' && status !== 'in_flight' && !run.hasEnded) this.#end({ runId: id });
    } catch (problem) {
      this.#forget(id);
      throw problem;
    }
  }

  /** @param {string} id */
  #run(id) {
    let run = this.#runs.get(id);
    if (!run || run.hasEnded) {
      run?.element.remove();
      this.#runs.set(id, (run = new Run()));
      this.#live.append(run.element);
      this.#announce();
    }
    return run;
  }

  /** @param {{ runId: string, state?: string, errorMessage?: string, message?: Loose }} event */
  #end({ runId, state, errorMessage, message }) {
    const run = this.#runs.get(runId);
    if (run) run.hasEnded = true;
    if (run?.hasBegun) fill(this.#notes);
    const reply = message?.content[0]?.text;
    const isCommand = !run?.hasBegun && run?.element.textContent?.startsWith('/');
    const note = errorMessage ?? (state === 'aborted' ? 'Stopped.' : isCommand && reply);
    if (note) this.#notes.append(h('p', { class: errorMessage ? 'note problem' : 'note' }, note));
    if (this.#notes.childElementCount > KEPT_NOTES) this.#notes.firstElementChild?.remove();
    this.#reload();
  }

  async #load() {
    const ended = [...this.#runs].filter(([, run]) => run.hasEnded);
    const { messages, hasMore, sessionInfo } = await this.#view.call('chat.history', {
      sessionKey: this.#key,
      limit: this.#limit,
    });
    this.#session = sessionInfo;
    for (const [id, run] of ended) if (this.#runs.get(id) === run) this.#forget(id);
    // A run that goes on shows its own prompt and steps.
    const isShownLive = [...this.#runs.values()].some((run) => run.hasBegun && run.hasPrompt && !run.hasEnded);
    const lastPrompt = messages.findLastIndex(({ role }) => role === 'user');
    const earlier = () => {
      this.#limit += PAGE;
      return this.#reload();
    };
    fill(
      this.#stored,
      hasMore && this.#limit < MOST_MESSAGES && action('Show earlier', earlier),
      messages.length === 0 &&
        h('p', { class: 'empty' }, 'Give the agent a task. Start with ! to run a command yourself, or send /help.'),
      transcript(
        isShownLive && sessionInfo?.hasActiveRun && lastPrompt >= 0 ? messages.slice(0, lastPrompt) : messages,
        this.#enclosures.draw(messages),
      ),
    );
    this.#announce();
  }

  /** @param {string} id */
  #forget(id) {
    this.#runs.get(id)?.element.remove();
    this.#runs.delete(id);
    this.#announce();
  }

  #announce() {
    const isBusy = this.#runs.size > 0 || Boolean(this.#session?.hasActiveRun);
    this.element.classList.toggle('busy', isBusy);
    this.#onChange(this.#session, isBusy);
  }
}
