// The list of jobs, and a cluster's workers.

import { ask, useAnswer } from "../api.js";
import { go, link } from "../route.js";
import { html, useModel } from "../ui.js";
import { Answered, Badge, Pager, Table } from "../widgets.js";

/** A job from before titles has none. */
export const titleOf = ({ title, problem }) => title ?? problem ?? "A workload";

export const Meter = ({ progress: { done, total } }) => html`<span class="meter"><progress value=${done} max=${total || 1} /> ${done}/${total}</span>`;

export function JobsView({ params }) {
  const { arch, state, before } = params;
  const answer = useAnswer(() => ask("GET", "v1/jobs", { state, before, limit: 20, brief: true }), [state, before], () => true);
  const columns = {
    job: ({ id, request }) => html`<a href=${link(`jobs/${id}`, { arch })}><code>${titleOf(request)}</code></a>`,
    target: ({ request }) => request.arch,
    state: ({ state }) => html`<${Badge} word=${state} />`,
    progress: ({ progress }) => progress && html`<${Meter} progress=${progress} />`,
    asked: ({ created_at }) => new Date(created_at * 1000).toLocaleString([], { dateStyle: "medium", timeStyle: "short" }),
  };
  const list = ({ jobs, next }) => html`
    ${jobs.length
      ? html`<${Table} columns=${columns} items=${jobs} wide=${["job"]} keyOf=${(job) => job.id} onChoose=${(job) => go(`jobs/${job.id}`, { arch })} />`
      : html`<p class="muted">No ${state} jobs. <a href=${link("tune", { arch })}>Tune a problem</a>.</p>`}
    <${Pager} before=${before} next=${next} onTurn=${(before) => go("jobs", { arch, state, before })} />`;
  return html`
    <div class="card">
      <div class="row">
        <h2 class="wide">Jobs</h2>
        <label class="inline">State
          <select value=${state ?? ""} onChange=${({ target }) => go("jobs", { arch, state: target.value })}>
            <option value="">any</option>
            ${useModel().states.map((each) => html`<option>${each}</option>`)}
          </select>
        </label>
      </div>
      <${Answered} answer=${answer} waiting="Loading…">${list}<//>
    </div>
    <${Workers} />`;
}

function Workers() {
  const { value, error } = useAnswer(() => ask("GET", "v1/workers"), []);
  const columns = {
    worker: (each) => each.name,
    runs: ({ backend, device, arch }) => (backend ? [device, arch, backend].filter(Boolean).join(" · ") : "only builds"),
    compiler: (each) => each.compiler,
    "at once": (each) => each.compilers,
  };
  return (error?.status || value?.workers.length > 0) && html`
    <div class="card">
      <h2>Workers</h2>
      ${error ? html`<p class="stale">${error.message}</p>` : html`<${Table} columns=${columns} items=${value.workers} wide=${["compiler"]} />`}
    </div>`;
}
