// Draws A2UI's basic catalogue, and a `Chart` of our own.

import { chart } from '../parts/chart.js';
import { fill, h } from '../parts/dom.js';
import { markdown } from '../parts/markdown.js';
import { attempt, fold, read, write } from './surface.js';

/** @typedef {import('../parts/dom.js').Child} Content */
/** @typedef {(name: string, context: object) => void} Send */

/** Components can name each other in a circle. */
const MAX_COMPONENTS = 5000;
const MAX_NESTING = 50;
/** @type {Record<string, string>} */
const FLEX = { spaceBetween: 'space-between', spaceAround: 'space-around', spaceEvenly: 'space-evenly' };
/** @type {Record<string, string>} */
const INPUT_TYPES = { number: 'number', obscured: 'password', date: 'date' };

/** @param {Loose[]} messages @param {Send} send */
export function surfaces(messages, send) {
  return fold(messages).map((surface) => {
    const form = h('form', { onsubmit: (event) => event.preventDefault() });
    return fill(form, new Painter({ surface, form, send, watchers: [], drawn: 0 }, '', 0).draw(surface.root));
  });
}

/** Draws within one scope of the data model: the whole, or one item of a list. */
class Painter {
  /**
   * @param {{ surface: import('./surface.js').Surface, form: HTMLFormElement, send: Send, watchers: (() => void)[], drawn: number }} shared
   * @param {string} scope @param {number} depth
   */
  constructor(shared, scope, depth) {
    this.shared = shared;
    this.scope = scope;
    this.depth = depth;
  }

  /** @param {string} id @returns {HTMLElement | undefined} */
  draw(id, scope = this.scope) {
    const spec = this.shared.surface.components.get(id);
    if (!spec || this.depth > MAX_NESTING || (this.shared.drawn += 1) > MAX_COMPONENTS) return undefined;
    const element = attempt(() => COMPONENTS[spec.component](spec, new Painter(this.shared, scope, this.depth + 1)));
    if (element && spec.weight) element.style.flexGrow = spec.weight;
    return element;
  }

  /** A list of ids, or one component for each item of a list in the data. @param {Loose} children */
  children(children = []) {
    if (Array.isArray(children)) return children.map((id) => this.draw(id));
    return Object.keys(this.value(children) ?? {}).map((key) =>
      this.draw(children.componentId, `${this.pointer(children.path)}/${key}`),
    );
  }

  /** @param {string} path */
  pointer(path) {
    return path.startsWith('/') ? path : `${this.scope}/${path}`;
  }

  /** A literal, or what a binding points at. @param {Loose} dynamic */
  value(dynamic) {
    return dynamic?.path === undefined
      ? dynamic
      : (read(this.shared.surface, this.pointer(dynamic.path)) ?? dynamic.initial);
  }

  /** @param {Loose} dynamic */
  text(dynamic) {
    return String(this.value(dynamic) ?? '');
  }

  /** An element that follows the data. @param {HTMLElement} element @param {() => Content} content */
  following(element, content) {
    this.shared.watchers.push(() => fill(element, content()));
    return fill(element, content());
  }

  /** @param {Loose} dynamic @param {unknown} value */
  store(dynamic, value) {
    if (dynamic?.path !== undefined) write(this.shared.surface, this.pointer(dynamic.path), value);
    this.shared.watchers.forEach((watcher) => watcher());
  }

  /** @param {Loose} spec @param {HTMLInputElement | HTMLTextAreaElement} control */
  field(spec, control) {
    control.value = this.text(spec.value);
    control.addEventListener('input', () =>
      this.store(spec.value, control.type === 'range' ? Number(control.value) : control.value),
    );
    return h('label', { class: 'field' }, h('span', {}, this.text(spec.label)), control);
  }

  /** @param {Loose} spec @param {string} direction */
  flex(spec, direction) {
    const element = h('div', { class: 'flex' }, this.children(spec.children));
    Object.assign(element.style, {
      flexDirection: direction,
      justifyContent: FLEX[spec.justify] ?? spec.justify ?? '',
      alignItems: spec.align ?? '',
    });
    return element;
  }
}

/** The supervisor admits no other names. @type {Record<string, (spec: Loose, painter: Painter) => HTMLElement>} */
const COMPONENTS = {
  Text: (spec, painter) => {
    const isHeading = /^h[1-5]$/.test(spec.variant);
    const element = h(isHeading ? spec.variant : 'div', { class: spec.variant === 'caption' && 'quiet' });
    return painter.following(element, () =>
      isHeading ? painter.text(spec.text).replace(/^#+ /, '') : markdown(painter.text(spec.text)),
    );
  },
  Image: (spec, painter) => h('img', { src: painter.text(spec.url), alt: painter.text(spec.description) }),
  Icon: () => h('span', { 'aria-hidden': 'true' }, '•'),
  Divider: () => h('hr'),
  Row: (spec, painter) => painter.flex(spec, 'row'),
  Column: (spec, painter) => painter.flex(spec, 'column'),
  List: (spec, painter) => painter.flex(spec, spec.direction === 'horizontal' ? 'row' : 'column'),
  Card: (spec, painter) => h('div', { class: 'card' }, painter.draw(spec.child)),
  Tabs: (spec, painter) => {
    const name = `tabs-${painter.shared.drawn}`;
    const tab = (/** @type {Loose} */ { title, child }, /** @type {number} */ at) =>
      h('details', { name, open: at === 0 }, h('summary', {}, painter.text(title)), painter.draw(child));
    return h('div', {}, (spec.tabs ?? []).map(tab));
  },
  Modal: (spec, painter) => {
    const close = h('button', { type: 'button', onclick: () => box.close() }, 'Close');
    const box = h('dialog', {}, painter.draw(spec.content), close);
    return h('div', {}, h('div', { onclick: () => box.showModal() }, painter.draw(spec.trigger)), box);
  },
  Button: (spec, painter) => {
    const onclick = () => {
      const { name, context = {} } = spec.action?.event ?? {};
      if (!name || !painter.shared.form.reportValidity()) return;
      painter.shared.send(
        name,
        Object.fromEntries(Object.entries(context).map(([key, value]) => [key, painter.value(value) ?? null])),
      );
    };
    return h('button', { type: 'button', class: spec.variant, onclick }, painter.draw(spec.child));
  },
  TextField: (spec, painter) => {
    const input = h('input', {
      type: INPUT_TYPES[spec.variant] ?? 'text',
      step: 'any',
      pattern: spec.validationRegexp,
    });
    return painter.field(spec, spec.variant === 'longText' ? h('textarea', { rows: 4 }) : input);
  },
  DateTimeInput: (spec, painter) =>
    painter.field(spec, h('input', { type: !spec.enableTime ? 'date' : spec.enableDate ? 'datetime-local' : 'time' })),
  Slider: (spec, painter) => {
    const { min = 0, max = 100 } = spec;
    const label = painter.field(spec, h('input', { type: 'range', min, max, step: max - min > 1 ? 1 : 0.01 }));
    label.append(painter.following(h('output'), () => painter.text(spec.value)));
    return label;
  },
  CheckBox: (spec, painter) => {
    const box = h('input', {
      type: 'checkbox',
      checked: Boolean(painter.value(spec.value)),
      onchange: () => painter.store(spec.value, box.checked),
    });
    return h('label', { class: 'option' }, box, painter.text(spec.label));
  },
  ChoicePicker: (spec, painter) => {
    const [name, chosen] = [`choice-${painter.shared.drawn}`, [painter.value(spec.value)].flat()];
    const type = spec.variant === 'multipleSelection' ? 'checkbox' : 'radio';
    const option = (/** @type {Loose} */ { label, value }) =>
      h(
        'label',
        { class: 'option' },
        h('input', { type, name, value, checked: chosen.includes(value) }),
        painter.text(label),
      );
    const onchange = () => painter.store(spec.value, new FormData(painter.shared.form).getAll(name));
    return h('fieldset', { onchange }, h('legend', {}, painter.text(spec.label)), (spec.options ?? []).map(option));
  },
  Chart: (spec, painter) =>
    painter.following(h('div'), () => {
      const points = Object.values(painter.value(spec.data) ?? []).map(({ label, value }) => ({
        label: String(label),
        value: Number(value) || 0,
      }));
      return chart(points, { title: painter.text(spec.title), isLine: spec.variant === 'line' });
    }),
};
