// Builds elements. A string only ever becomes a text node, which is how strangers' text stays text.

/** @typedef {Node | string | number | false | null | undefined | Children} Child */
/** @typedef {Child[]} Children */
/** @typedef {Record<string, string | number | boolean | null | undefined | ((event: any) => void)>} Attributes */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {Attributes} attributes @param {...Child} children
 */
export function h(tag, attributes = {}, ...children) {
  return fill(assign(document.createElement(tag), attributes), children);
}

/** @param {string} tag @param {Attributes} attributes @param {...Child} children */
export function svg(tag, attributes = {}, ...children) {
  return fill(assign(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes), children);
}

/** Replaces what `element` holds. @template {Element} T @param {T} element @param {...Child} children */
export function fill(element, ...children) {
  const fragment = new DocumentFragment();
  /** @param {Child} child */
  const add = (child) => {
    if (Array.isArray(child)) child.forEach(add);
    else if (child || child === 0) fragment.append(child instanceof Node ? child : String(child));
  };
  add(children);
  element.replaceChildren(fragment);
  return element;
}

/** @template {Element} T @param {T} element @param {Attributes} attributes */
function assign(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === 'function') element.addEventListener(name.slice(2), value);
    else if (value === true) element.setAttribute(name, '');
    else if (value !== false && value != null) element.setAttribute(name, String(value));
  }
  return element;
}
