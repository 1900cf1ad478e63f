// One instance in full: what it rests on, its tile, its text in each format, and what each parameter means.

import { ask, askText, useAnswer } from "./api.js";
import { Output, ownFormat } from "./output.js";
import { amend } from "./route.js";
import { TileDrawing } from "./tile.js";
import { figure, html, ratio, useModel, written } from "./ui.js";
import { Badge, Figures, Name, Notes, Refusal } from "./widgets.js";

const EVIDENCE = {
  model: "The rules accept the instance. It has not run.",
  verified: "The instance built for the target, and its output was right. Any time is from another kind of GPU than the one asked about.",
  measured: "The instance was verified and timed on the kind of AMD GPU that was asked about.",
};

export const EvidenceKey = () => html`
  <div class="card">
    <h2>What the evidence labels mean</h2>
    <dl>${Object.entries(EVIDENCE).map(([word, meaning]) => html`<dt><${Badge} word=${word} /></dt><dd>${meaning}</dd>`)}</dl>
  </div>`;

/** Only the times of the rocm back end are AMD's. */
export const timedOn = (device, backend) => (backend === "rocm" ? device : `${device} (not an AMD time)`);

/** Either an `instance` for `arch` and perhaps a `problem`, or an `answer`. `marked` names parameters to stress. */
export function InstanceCard({ title, instance, answer, arch, problem, marked = [], format, children }) {
  const model = useModel();
  const { device_op, params, evidence, cpp } = instance ?? answer.best;
  const body = answer ? { arch: answer.arch, answer } : { arch, problem, instance };
  const { value, last, error } = useAnswer(() => ask("POST", "v1/describe", body), body);
  const family = model.families.find((each) => each.device_op === device_op);
  const formats = [
    ownFormat("type", "the whole C++ type", ".hpp", cpp),
    ...model.formats.map((each) => ({ ...each, load: () => askText("POST", "v1/describe", { ...body, format: each.name }) })),
  ];
  const { tile, needs } = (value ?? last) ?? {}; // the last instance's, for a moment, so that nothing jumps

  return html`
    <article class="card" aria-label=${title}>
      <div>
        <div class="row"><h2>${title}</h2><${Badge} word=${evidence} /><span class="muted">${family?.name} ${family?.op}, for ${body.arch}</span></div>
        <p class="muted">${EVIDENCE[evidence]}</p>
      </div>
      ${children}
      <${Estimate} ...${instance ?? answer.best} />
      <${Notes} notes=${value?.notes} />
      <${Refusal} error=${error} />
      ${tile && html`<${TileDrawing} tile=${tile} />`}
      ${needs && html`<p><span class="muted">Needs of a problem:</span> <code>${needs}</code></p>`}
      <${Output} formats=${formats} subject=${body} stem="${family?.op}-${body.arch}" chosen=${format} onChoose=${(name) => amend({ format: name })} />
      <h3><code><${Name} text=${device_op} /></code></h3>
      <${Parameters} family=${family} params=${params} marked=${marked} />
    </article>`;
}

/** An AMD time leaves no need for an estimate. */
function Estimate({ estimate_us, estimate_error, estimate_results, verified_on, time_ms }) {
  if (!estimate_us || (verified_on === "rocm" && time_ms)) return null;
  const own = estimate_results > 0 && `, corrected by ${estimate_results} stored result${estimate_results > 1 ? "s" : ""}`;
  return html`<p>Estimate: ~${figure(estimate_us)} µs${own}. <span class="muted">Not measured, and typically ${Math.round(100 * estimate_error)}% off.</span></p>`;
}

function Parameters({ family, params, marked }) {
  function row([name, value]) {
    const { meaning, cuda, is_runtime } = family?.parameters.find((each) => each.name === name) ?? {};
    return html`
      <div class=${marked.includes(name) ? "marked" : null}>
        <dt><code><${Name} text=${name} /></code></dt>
        <dd class="value code">${written(value)}</dd>
        <dd class="muted">
          ${meaning} ${cuda && `In CUDA: ${cuda}.`}
          ${is_runtime && html` <b>${name}=${value} is not in the type: pass it to MakeArgument.</b>`}
        </dd>
      </div>`;
  }
  return html`<dl class="parameters">${Object.entries(params).map(row)}</dl>`;
}

export function AnswerCard({ answer, title = "Winner", format, children }) {
  const { best, stock, speedup } = answer;
  const used = best.resources;
  const spills = used && used.vgpr_spills + used.sgpr_spills;
  return html`
    <${InstanceCard} title=${title} answer=${answer} format=${format}>
      <code class="problem">${answer.problem.text}</code>
      <${Figures} figures=${[
        best.time_ms && [`${figure(best.time_ms)} ms`, `on ${timedOn(best.device, best.verified_on)}`],
        best.tflops && [figure(best.tflops), "TFLOP/s"],
        speedup && [ratio(speedup), `the speed of CK’s best (${figure(stock.time_ms)} ms)`],
      ]} />
      ${used && html`<p>${used.vgprs} VGPRs · ${used.sgprs} SGPRs · ${figure(used.lds_bytes / 1024)} KiB of LDS · ${spills || "no"} spills</p>`}
      ${children}
    <//>`;
}
