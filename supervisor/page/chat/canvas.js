// What an agent shows with its `canvas` tool. The frame has no origin and no network, and can only send a click back.

import { fill, h } from '../parts/dom.js';
import { action, complain } from '../parts/widgets.js';

/** @param {import('../parts/view.js').View} view @param {string} sessionKey */
export function canvasPane(view, sessionKey) {
  const pane = h('aside', { class: 'canvas', 'aria-label': 'Canvas', hidden: true });
  /** @type {{ canvas: Canvas, frame: HTMLIFrameElement, answeredAt: number } | undefined} */
  let shown;

  const load = async () => {
    const { canvas } = await view.call('canvas.get', { sessionKey });
    if (canvas?.id === shown?.canvas.id) return;
    pane.hidden = !canvas;
    shown = undefined;
    if (!canvas) return void fill(pane);
    const frame = h('iframe', { src: 'page/frame.html', sandbox: 'allow-scripts allow-forms', title: canvas.title });
    frame.addEventListener('load', () => frame.contentWindow?.postMessage(canvas, '*'), { once: true });
    shown = { canvas, frame, answeredAt: -Infinity };
    const close = action('Close', () => view.call('canvas.close', { sessionKey }), { about: 'the canvas' });
    fill(
      pane,
      h('header', {}, h('h2', {}, canvas.title), h('span', { class: 'quiet' }, 'made by the agent'), close),
      frame,
    );
  };
  view.repeat(() => load().catch(complain), { events: ['canvas'] });

  addEventListener(
    'message',
    ({ source, data }) => {
      const ONE_CLICK_MS = 1000;
      if (!shown || source !== shown.frame.contentWindow) return;
      // The agent's script may post whenever it likes. Only what follows a person's click or key in the frame counts.
      const isByPerson = navigator.userActivation.isActive && document.activeElement === shown.frame;
      if (!isByPerson || performance.now() - shown.answeredAt < ONE_CLICK_MS) return;
      shown.answeredAt = performance.now();
      view
        .call('canvas.action', { sessionKey, canvasId: shown.canvas.id, name: data?.name, context: data?.context })
        .catch(complain);
    },
    { signal: view.signal },
  );
  return pane;
}
