// A job's best time so far, beside that of CK's best stock instance.

import { figure, svg } from "./dom.js";

const [WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [720, 300, 56, 16, 20, 44];

/** Round numbers from 0 to at least `most`. */
function ticks(most, leastStep = 0) {
  const power = 10 ** Math.floor(Math.log10(most / 5));
  const step = Math.max(power * [1, 2, 5, 10].find((n) => n * power >= most / 6), leastStep);
  return Array.from({ length: Math.ceil(most / step) + 1 }, (_, i) => i * step);
}

export function chart({ curve, stock_ms: stock, done, total }, isOpen) {
  const across = ticks(Math.max(isOpen ? total : done, 1), 1);
  const up = ticks(1.05 * Math.max(stock ?? 0, ...curve.map(([, ms]) => ms)));
  const x = (count) => LEFT + (count / across.at(-1)) * (WIDTH - LEFT - RIGHT);
  const y = (ms) => HEIGHT - BOTTOM - (ms / up.at(-1)) * (HEIGHT - TOP - BOTTOM);
  const text = (left, top, anchor, words, kind) =>
    svg("text", { x: left, y: top, "text-anchor": anchor, class: kind }, words);
  const level = (ms, kind) => svg("line", { x1: LEFT, x2: WIDTH - RIGHT, y1: y(ms), y2: y(ms), class: kind });
  const steps = curve.map(([count, ms], i) => (i ? `H${x(count)}V${y(ms)}` : `M${x(count)} ${y(ms)}`));
  const best = curve.at(-1)[1];

  return svg("svg", { class: "chart", viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": "Best time so far" },
    up.flatMap((ms) => [level(ms, "grid"), text(LEFT - 8, y(ms) + 4, "end", figure(ms))]),
    across.map((count) => text(x(count), HEIGHT - BOTTOM + 18, "middle", String(count))),
    text(LEFT - 8, 10, "end", "ms"),
    text((LEFT + WIDTH) / 2, HEIGHT - 4, "middle", "measurements"),
    stock && [level(stock, "stock"), text(WIDTH - RIGHT, y(stock) - 8, "end", `CK’s stock, ${figure(stock)} ms`, "stock")],
    svg("path", { class: "best", d: `${steps.join("")}H${x(done)}` }),
    curve.map(([count, ms]) => svg("circle", { cx: x(count), cy: y(ms), r: 3.5 }, svg("title", {}, `${figure(ms)} ms`))),
    text(WIDTH - RIGHT, y(best) + 18, "end", `best so far, ${figure(best)} ms`, "best"));
}
