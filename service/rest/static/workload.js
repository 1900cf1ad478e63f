// The result of a workload's job, layer by layer.

import { el, figure, note, ratio, table } from "./dom.js";
import { copyButton } from "./instance.js";

export function workloadCard({ layers, refusals, rows, speedup, header }) {
  const key = ({ best }) => `${best.device_op}: ${best.row}`;
  const keys = [...new Set(layers.map(key))];
  const row = (layer) => ({
    cells: [
      el("span", {}, layer.names.join(", ") || `line ${layer.line}`),
      el("code", {}, layer.problem.text),
      layer.weight,
      `${1 + keys.indexOf(key(layer))} (${layer.best.family})`,
      figure(layer.stock?.time_ms),
      figure(layer.best.time_ms),
      ratio(layer.speedup),
    ],
  });
  const gain = speedup ? `, ${ratio(speedup)} the speed of CK’s stock instances` : "";
  return el("div.card", {},
    el("div.row", {},
      el("h2.wide", {}, `${rows.length} ${rows.length > 1 ? "instances" : "instance"} to ship${gain}`),
      copyButton("Copy the header", header)),
    table(["layer", "problem", "calls", "instance", "stock ms", "ms", "gain"], layers.map(row)),
    refusals.map(({ line, reason }) => note(`Not tuned: line ${line}: ${reason}`)),
    el("details", {}, el("summary", {}, "The header"), el("pre", {}, header)));
}
