// A job's result: layer by layer, and its files.

import { ask, askText, useAnswer } from "../api.js";
import { Chart } from "../chart.js";
import { AnswerCard, timedOn } from "../instance.js";
import { Layer, LeftOut } from "../layers.js";
import { Output } from "../output.js";
import { amend } from "../route.js";
import { count, figure, html, ratio, sum, useModel } from "../ui.js";
import { Figures, Notes, Refusal, Split, Table } from "../widgets.js";

const REPORTS = [
  { name: "html", summary: "the report as a page with charts", suffix: ".html" },
  { name: "csv", summary: "the report as a table, or the tuned CSV of a job for AITER", suffix: ".csv" },
];

export function Report({ job: { id, result, progress }, path, params }) {
  const { value: about, error } = useAnswer(() => ask("GET", `${path}/report`), id);
  const isWorkload = "layers" in result;
  const layers = isWorkload ? result.layers : [{ ...result, names: [] }];
  const chosen = layers[params.chosen - 1] ?? layers[0];
  const hasTotals = layers.length > 1 || Boolean(chosen.baseline ?? chosen.miopen); // else the winner's card says it all

  const from = (route) => (format) => ({ ...format, load: () => askText("GET", route, { format: format.name }) });
  const own = useModel().formats.filter((each) => each.takes_workloads || !isWorkload);
  const formats = [...own.map(from(path)), ...REPORTS.map(from(`${path}/report`))];
  const title = chosen.names.join(", ") || (layers.length > 1 ? `Line ${chosen.line}` : "Winner");

  return html`
    <${Refusal} error=${error} />
    <${Split} detail=${html`<${AnswerCard} answer=${chosen} title=${title} format=${params.format} />`}>
      <section class="card" aria-label="Result">
        ${hasTotals ? html`<${Totals} ...${result} notes=${about?.notes} />` : html`<h2>The job’s files</h2>`}
        <${Output} formats=${formats} subject=${id} stem="job-${id.slice(0, 8)}" chosen=${params.file ?? "header"} onChoose=${(file) => amend({ file })} />
      </section>
      ${hasTotals && html`
        <section class="card" aria-label="Layers"><${Layers} layers=${layers} rowNumbers=${about?.row_numbers} chosen=${chosen} /></section>`}
      <${LeftOut} items=${about?.left_out ?? []} untuned=${result.untuned} />
      ${progress?.curve.length > 0 && html`
        <section class="card">
          <h2>The search, timed on ${timedOn(progress.timed_on, progress.backend)}</h2>
          <${Chart} progress=${progress} />
        </section>`}
    <//>`;
}

function Totals({ layers, rows, total_ms: total, speedup, notes }) {
  const { device, verified_on } = layers[0].best;
  return html`
    <h2>${count(rows.length, "row")} to ship, for ${count(layers.length, "layer")} and ${count(sum(layers, (each) => each.weight), "call")}</h2>
    <${Figures} figures=${[
      total.ours && [`${figure(total.ours)} ms`, `for all calls, on ${timedOn(device, verified_on)}`],
      speedup && total.stock && [ratio(speedup), `the speed of CK’s best (${figure(total.stock)} ms)`],
      total.yours && total.ours && [ratio(total.yours / total.ours), `the speed of yours (${figure(total.yours)} ms)`],
    ]} />
    <${Notes} notes=${notes} />`;
}

function Layers({ layers, rowNumbers, chosen }) {
  const most = Math.max(...layers.map(({ weight, best }) => weight * best.time_ms));
  const share = ({ weight, best }) => ({ width: `${(100 * weight * best.time_ms) / most}%` });
  const has = (side) => layers.some((each) => each[side]?.time_ms);
  const columns = {
    layer: ({ problem, names }) => html`<${Layer} problem=${problem.text} names=${names} />`,
    calls: (each) => each.weight.toLocaleString("en"),
    row: (each, i) => html`${rowNumbers?.[i]}<small>${each.best.family}</small>`,
    ...(has("stock") && { "CK’s ms": (each) => figure(each.stock?.time_ms) }),
    ...(has("baseline") && { "your ms": (each) => figure(each.baseline?.time_ms) }),
    ...(has("miopen") && { "MIOpen’s ms, on its GPU": ({ miopen }) => html`<span title=${miopen?.instance}>${figure(miopen?.time_ms)}<small>${miopen?.solver}</small></span>` }),
    ...(has("best") && { ms: (each) => html`${figure(each.best.time_ms)}<i class="bar" title="The time of all its calls" style=${share(each)} />` }),
    ...(has("stock") && { gain: (each) => ratio(each.speedup) }),
  };
  return html`<${Table} columns=${columns} items=${layers} wide=${["layer"]} chosen=${chosen} onChoose=${(_, i) => amend({ chosen: i + 1 })} />`;
}
