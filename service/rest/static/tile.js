// A block's tile of the output: which wave and which thread computes each element.

import { count, html, useMemo, useState } from "./ui.js";

const MOST_WIDTH = 280, MOST_HEIGHT = 190, MARGIN = 18; // pixels

/** `[value, start, length]` for each run of equal values. */
function runs(values, isEqual = (a, b) => a === b) {
  const found = [];
  values.forEach((value, i) => (i && isEqual(found.at(-1)[0], value) ? found.at(-1)[2]++ : found.push([value, i, 1])));
  return found;
}

/** For each value of `group(thread)`, an SVG path over the elements of those threads. */
function paths({ rows, columns }, group) {
  const lines = rows.map((row) => runs(columns.map((column) => group(row + column))));
  const found = new Map();
  for (const [line, y, height] of runs(lines, (a, b) => String(a) === String(b))) {
    for (const [value, x, width] of line) found.set(value, `${found.get(value) ?? ""}M${x} ${y}h${width}v${height}h${-width}z`);
  }
  return found;
}

const colour = (wave) => ({ "--hue": (215 + wave * 137.5) % 360 });

export function TileDrawing({ tile }) {
  const { rows, columns, k, wave } = tile;
  const [[i, j], point] = useState([0, 0]);
  const [m, n] = [rows.length, columns.length];
  const thread = i < m && j < n ? rows[i] + columns[j] : 0;
  const waves = useMemo(() => [...paths(tile, (each) => Math.floor(each / wave))].sort(([a], [b]) => a - b), [tile]);
  const own = useMemo(() => paths(tile, (each) => each === thread).get(true), [tile, thread]);
  const threads = Math.max(...rows) + Math.max(...columns) + 1;
  const scale = Math.min(MOST_WIDTH / n, MOST_HEIGHT / m);

  function follow({ currentTarget, clientX, clientY }) {
    const { left, top } = currentTarget.getBoundingClientRect();
    point([clientY - top, clientX - left].map((pixels) => Math.max(Math.floor(pixels / scale), 0)));
  }
  return html`
    <figure class="tile">
      <svg width=${n * scale + MARGIN} height=${m * scale + MARGIN} role="img" aria-label="The tile, coloured by wave">
        <text x=${MARGIN + (n * scale) / 2} y="11">N ${n}</text>
        <text transform="translate(11 ${MARGIN + (m * scale) / 2}) rotate(-90)">M ${m}</text>
        <g transform="translate(${MARGIN} ${MARGIN}) scale(${scale})" onPointerMove=${follow} onPointerDown=${follow}>
          ${waves.map(([number, d]) => html`<path class="wave" style=${colour(number)} d=${d} />`)}
          <path class="thread" d=${own} />
        </g>
      </svg>
      <figcaption class="stack">
        <p>A block of <b>${count(threads, "thread")}</b> computes <b>${m}×${n}</b> outputs, in steps of <b>${k}</b> along K.</p>
        <p class="keys">${waves.map(([number]) => html`<span><i class="wave" style=${colour(number)} /> wave ${number}</span>`)}</p>
        <p><i class="thread" /> Thread ${thread}, lane ${thread % wave} of wave ${Math.floor(thread / wave)},
          ${" "}holds ${count((m * n) / threads, "output")}.</p>
        <p class="muted">Point at the tile for another thread.</p>
      </figcaption>
    </figure>`;
}
