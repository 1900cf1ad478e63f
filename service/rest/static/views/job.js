// One job: what it is doing, and then its result.

import { ask, useAction, useAnswer } from "../api.js";
import { Chart } from "../chart.js";
import { timedOn } from "../instance.js";
import { link } from "../route.js";
import { count, html } from "../ui.js";
import { Answered, Badge, Refusal } from "../widgets.js";
import { Meter, titleOf } from "./jobs.js";
import { Report } from "./report.js";

const PLACES = { cpu: "the CPU", cuda: "an NVIDIA GPU", emulator: "AMD’s emulator" };
const isOpen = (job) => ["queued", "running"].includes(job.state);

export function JobView({ id, params }) {
  const path = `v1/jobs/${encodeURIComponent(id)}`;
  const answer = useAnswer(() => ask("GET", path), id, (job) => !job || isOpen(job));
  return html`
    <a href=${link("jobs", { arch: params.arch })}>← All jobs</a>
    <${Answered} answer=${answer} waiting="Loading…" lead=${answer.value && "This may be out of date"}>
      ${(job) => html`
        <${Status} job=${job} path=${path} />
        ${job.result && html`<${Report} job=${job} path=${path} params=${params} />`}`}
    <//>`;
}

function clock(seconds) {
  const [hours, minutes, rest] = [seconds / 3600, (seconds / 60) % 60, seconds % 60].map(Math.floor);
  return [hours && `${hours} h`, (hours || minutes) && `${minutes} min`, `${rest} s`].filter(Boolean).join(" ");
}

function activity({ waiting_for, state, progress }) {
  if (state === "queued") return `Waiting for ${waiting_for ?? "its turn"}`;
  if (!progress) return "Setting up the toolchain, which may be a download";
  const { phase, compiling, running } = progress;
  const work = [compiling && `compiling ${count(compiling, "instance")}`, running && `running ${count(running, "instance")}`];
  const stage = { searching: "Searching", final: "The final, with full builds of the best" }[phase] ?? phase.replace(/^p/, "P");
  return [stage, work.filter(Boolean).join(" and ")].filter(Boolean).join(": ");
}

/** The options that the job was asked with. */
function settings({ title, problem, workload, left_out, baseline, arch, set = {}, ...options }) {
  return [arch, ...Object.entries({ ...options, ...set }).map((pair) => pair.join("=")), baseline && "with a baseline"].filter(Boolean);
}

function Status({ job, path }) {
  const { progress, request } = job;
  const cancel = useAction(() => ask("DELETE", path));
  const method = progress?.timed_on
    ? `The job times instances on ${timedOn(progress.timed_on, progress.backend)}.`
    : `The job runs instances on ${PLACES[progress?.backend] ?? progress?.backend}, takes no times, and ranks by the cost estimate.`;
  return html`
    <section class="card" aria-label="Job">
      <div class="row">
        <h2 class="wide">${titleOf(request)}</h2>
        <${Badge} word=${job.state} />
        ${isOpen(job) && html`<button onClick=${cancel.run}>Cancel</button>`}
      </div>
      <p class="keys">${settings(request).map((each) => html`<code class="chip">${each}</code>`)}</p>
      <${Refusal} error=${isOpen(job) && cancel.error} lead="The job could not be cancelled" />
      <${Refusal} error=${job.error && new Error(job.error)} />
      ${isOpen(job) && html`<p class="waiting" role="status">${activity(job)}</p>`}
      ${progress && html`
        <p><${Meter} progress=${progress} /> measurements${progress.failed > 0 && `, of which ${progress.failed} failed,`}
          ${" in "}<span role="timer">${clock(progress.seconds)}</span>. ${progress.backend && !job.result && html`<span class="muted">${method}</span>`}</p>`}
      ${!job.result && progress?.curve.length > 0 && html`<${Chart} progress=${progress} isOpen=${isOpen(job)} />`}
    </section>`;
}
