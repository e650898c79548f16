// Runs inside the canvas's frame: shows what the page hands it, and reports clicks.

import { fill } from '../parts/dom.js';
import { surfaces } from './a2ui.js';

/** @param {string} name @param {unknown} context */
function sendAction(name, context = {}) {
  parent.postMessage({ name, context }, '*');
}

/** A form's fields. A name that occurs more than once gives a list. @param {FormData} data */
function fieldsOf(data) {
  const values = (/** @type {string} */ name) =>
    data.getAll(name).map((value) => (value instanceof File ? value.name : value));
  return Object.fromEntries(
    [...data.keys()].map((name) => [name, values(name).length > 1 ? values(name) : values(name)[0]]),
  );
}

/** @param {string} html */
function showHtml(html) {
  const styles = [...document.querySelectorAll('style')];
  Object.assign(window, { sendAction });
  // Opening the document anew lets the agent's own scripts run, and drops every listener.
  document.open();
  addEventListener('submit', (event) => {
    if (event.defaultPrevented) return;
    event.preventDefault();
    const [form, button] = [/** @type {HTMLFormElement} */ (event.target), event.submitter];
    sendAction(button?.dataset.action ?? form.getAttribute('name') ?? 'submit', fieldsOf(new FormData(form, button)));
  });
  addEventListener('click', ({ target }) => {
    const control = /** @type {HTMLButtonElement | null} */ (/** @type {Element} */ (target).closest('[data-action]'));
    if (control && !(control.form && control.type === 'submit'))
      sendAction(control.dataset.action ?? '', { value: control.value });
  });
  document.write(`<!doctype html>${html}`);
  document.close();
  document.head.prepend(...styles);
}

addEventListener('message', ({ source, data: canvas }) => {
  if (source !== parent) return;
  if (canvas.html === null) fill(document.body, surfaces(canvas.messages, sendAction));
  else showHtml(canvas.html);
});
