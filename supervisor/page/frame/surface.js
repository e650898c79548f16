// Folds A2UI messages into surfaces. Those of version 0.8 are put into the shapes of 0.9.

/** @typedef {{ root: string, components: Map<string, Loose>, data: { model: Loose } }} Surface */

/** @type {Record<string, string>} */
const RENAMED = {
  usageHint: 'variant',
  textFieldType: 'variant',
  altText: 'description',
  distribution: 'justify',
  alignment: 'align',
  tabItems: 'tabs',
  entryPointChild: 'trigger',
  contentChild: 'content',
  selections: 'value',
  minValue: 'min',
  maxValue: 'max',
  dataBinding: 'path',
};

/** @param {Loose[]} messages */
export function fold(messages) {
  /** @type {Map<string, Surface>} */
  const all = new Map();
  for (const [kind, body] of messages
    .flatMap((message) => Object.entries(message))
    .filter(([kind]) => kind !== 'version')) {
    attempt(() => apply(all, kind, body));
  }
  return [...all.values()];
}

/**
 * Messages add up, so one part of a wrong shape would otherwise blank every later push.
 * @template T @param {() => T} step
 */
export function attempt(step) {
  try {
    return step();
  } catch (error) {
    console.warn(error);
    return undefined;
  }
}

/** @param {Map<string, Surface>} all @param {string} kind @param {Loose} body */
function apply(all, kind, body) {
  const surface = all.get(body.surfaceId) ?? { root: 'root', components: new Map(), data: { model: {} } };
  all.set(body.surfaceId, surface);
  for (const component of body.components ?? [])
    attempt(() => surface.components.set(component.id, kind === 'surfaceUpdate' ? upgrade(component) : component));
  if (kind === 'beginRendering') surface.root = body.root;
  if (kind === 'updateDataModel') write(surface, body.path ?? '/', body.value);
  if (kind === 'dataModelUpdate') write(surface, body.path ?? '/', fromEntries(body.contents));
  if (kind === 'deleteSurface') all.delete(body.surfaceId);
}

/** @param {Surface} surface @param {string} pointer */
export function read({ data }, pointer) {
  return keysOf(pointer).reduce(member, data);
}

/** A text or a number on the way gives place to an object. @param {Surface} surface @param {string} pointer @param {unknown} value */
export function write({ data }, pointer, value) {
  const keys = keysOf(pointer);
  /** @type {Loose} */
  let holder = data;
  for (const [at, key] of keys.entries()) {
    const present = member(holder, key);
    const next = at === keys.length - 1 ? value : present instanceof Object ? present : {};
    // Assigning to `__proto__` would set no member.
    Object.defineProperty(holder, key, { value: next, writable: true, enumerable: true, configurable: true });
    holder = next;
  }
}

/** @param {Loose} holder @param {string} key @returns {Loose} */
function member(holder, key) {
  return holder != null && Object.hasOwn(holder, key) ? holder[key] : undefined;
}

/** @param {string} pointer */
function keysOf(pointer) {
  return [
    'model',
    ...pointer
      .split('/')
      .filter((key) => key && key !== '.')
      .map((key) => key.replaceAll('~1', '/').replaceAll('~0', '~')),
  ];
}

/** @param {Loose[]} entries @returns {object} */
function fromEntries(entries = []) {
  const value = (/** @type {Loose} */ it) =>
    it.valueString ?? it.valueNumber ?? it.valueBoolean ?? fromEntries(it.valueMap);
  return Object.fromEntries(entries.map((entry) => [entry.key, value(entry)]));
}

/** @param {Loose} old */
function upgrade({ id, weight, component }) {
  const [[type, given]] = Object.entries(component);
  const { text, action, primary, maxAllowedSelections, ...rest } = unwrap(given);
  const context = Object.fromEntries(
    (action?.context ?? []).map((/** @type {Loose} */ { key, value }) => [key, value]),
  );
  return {
    id,
    weight,
    component: type,
    [type === 'TextField' ? 'value' : 'text']: text,
    ...rest,
    ...(action && { action: { event: { name: action.name, context } }, variant: primary ? 'primary' : 'default' }),
    ...(type === 'MultipleChoice' && {
      component: 'ChoicePicker',
      variant: maxAllowedSelections === 1 ? 'mutuallyExclusive' : 'multipleSelection',
    }),
  };
}

/** @param {Loose} value @returns {Loose} */
function unwrap(value) {
  if (Array.isArray(value)) return value.map(unwrap);
  if (typeof value !== 'object' || value === null) return value;
  const literal = value.literalString ?? value.literalNumber ?? value.literalBoolean ?? value.literalArray;
  if (value.path) return { path: value.path, initial: literal };
  const inner = literal ?? value.explicitList ?? value.template;
  return inner === undefined
    ? Object.fromEntries(Object.entries(value).map(([key, it]) => [RENAMED[key] ?? key, unwrap(it)]))
    : unwrap(inner);
}
