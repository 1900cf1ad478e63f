// A job's best time so far, beside that of CK's best stock instance.

import { figure, html } from "./ui.js";

const [HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [220, 48, 16, 24, 40];

/** Round numbers from 0 to at least `most`. */
function ticks(most, leastStep = 0) {
  const power = 10 ** Math.floor(Math.log10(most / 5));
  const step = Math.max(power * [1, 2, 5, 10].find((n) => n * power >= most / 6), leastStep);
  return Array.from({ length: Math.ceil(most / step) + 1 }, (_, i) => i * step);
}

/** Positions across are percentages, so that the chart fills any width and its text keeps its size. */
export function Chart({ progress: { curve, stock_ms: stock, done, total }, isOpen }) {
  const across = ticks(Math.max(isOpen ? total : done, curve.at(-1)[0], 1), 1);
  const up = ticks(1.05 * Math.max(stock ?? 0, ...curve.map(([, ms]) => ms)));
  const x = (count) => `${(100 * count) / across.at(-1)}%`;
  const y = (ms) => HEIGHT - BOTTOM - (ms / up.at(-1)) * (HEIGHT - TOP - BOTTOM);
  const level = (ms, kind, from = "0", to = "100%") => html`<line class=${kind} x1=${from} x2=${to} y1=${y(ms)} y2=${y(ms)} />`;
  const step = ([count, ms], i) => {
    const [next, nextMs] = curve[i + 1] ?? [done, ms];
    return html`
      ${level(ms, "best", x(count), x(next))}
      <line class="best" x1=${x(next)} x2=${x(next)} y1=${y(ms)} y2=${y(nextMs)} />
      <circle cx=${x(count)} cy=${y(ms)} r="3.5"><title>${figure(ms)} ms</title></circle>`;
  };
  return html`
    <figure class="chart" style=${{ paddingLeft: LEFT, paddingRight: RIGHT }}>
      <svg width="100%" height=${HEIGHT} role="img" aria-label="Best time so far">
        ${up.map((ms) => html`${level(ms, "grid")}<text x="-8" y=${y(ms) + 4} text-anchor="end">${figure(ms)}</text>`)}
        ${across.map((count) => html`<text x=${x(count)} y=${HEIGHT - BOTTOM + 18} text-anchor="middle">${count}</text>`)}
        <text x="-8" y="10" text-anchor="end">ms</text>
        <text x="50%" y=${HEIGHT - 4} text-anchor="middle">measurements</text>
        ${stock && level(stock, "stock")}
        ${curve.map(step)}
      </svg>
      <figcaption class="keys">
        <span class="best"><i /> best so far, ${figure(curve.at(-1)[1])} ms</span>
        ${stock && html`<span class="stock"><i /> CK’s stock, ${figure(stock)} ms</span>`}
      </figcaption>
    </figure>`;
}
