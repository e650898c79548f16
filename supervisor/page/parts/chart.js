// A bar or line chart, for the usage view and for agents' canvases.

import { h, svg } from './dom.js';

/**
 * @param {{ label: string, value: number }[]} points
 * @param {{ title: string, isLine?: boolean, show?: (value: number) => string }} options
 */
export function chart(points, { title, isLine, show = String }) {
  const values = points.map(({ value }) => value);
  const [low, high] = [Math.min(0, ...values), Math.max(0, ...values)];
  // In percent of the plot, so that it stretches and the text does not.
  const y = (/** @type {number} */ value) => ((high - value) / (high - low || 1)) * 100 + (high === low ? 100 : 0);
  const step = 100 / points.length;
  const marks = points.map(({ label, value }, at) =>
    svg(
      'rect',
      {
        class: isLine ? 'hover' : 'bar',
        x: step * (at + 0.15),
        width: step * 0.7,
        y: y(Math.max(value, 0)),
        height: Math.abs(y(value) - y(0)),
      },
      svg('title', {}, `${label}: ${show(value)}`),
    ),
  );
  const line =
    isLine && svg('polyline', { points: values.map((value, at) => `${step * (at + 0.5)},${y(value)}`).join(' ') });
  const MOST_LABELS = 7;
  const allFit = points.length <= MOST_LABELS;
  const labelled = allFit ? points : [points[0], points[points.length >> 1], points[points.length - 1]];
  return h(
    'figure',
    { class: 'chart' },
    h('figcaption', {}, title),
    h(
      'div',
      { class: 'scale' },
      [high, (high + low) / 2, low].map((value) => h('span', {}, show(value))),
    ),
    svg('svg', { viewBox: '0 0 100 100', preserveAspectRatio: 'none', role: 'img', 'aria-label': title }, line, marks),
    h(
      'div',
      { class: allFit ? 'labels each' : 'labels' },
      labelled.map(({ label }) => h('span', {}, label)),
    ),
  );
}
