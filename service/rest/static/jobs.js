// The list of jobs, and one job as it runs.

import { chart } from "./chart.js";
import { ask, badge, el, note, pager, refusal, show, table } from "./dom.js";
import { answerCard, provenance } from "./instance.js";
import { workloadCard } from "./workload.js";

const subject = ({ problem, workload }) =>
  problem ?? (Array.isArray(workload) ? `a workload of ${workload.length} layers` : "a workload");
const meter = (progress) =>
  progress && [el("progress", { value: progress.done, max: progress.total || 1 }), `${progress.done}/${progress.total}`];

export function jobsTab(section, model) {
  const [detail, output] = [".detail", ".output"].map((name) => section.querySelector(name));
  let chosen, before;

  /** Draws only what has changed, so that a selection or an open fold stays. */
  async function follow(place, load, draw) {
    const asked = `${chosen} ${before}`;
    const found = await load().catch((error) => error);
    const state = asked + (found instanceof Error ? found.message : JSON.stringify(found));
    if (asked !== `${chosen} ${before}` || state === place.state) return;
    place.state = state;
    place.replaceChildren(...[found instanceof Error ? refusal(found) : draw(found)].flat());
  }

  function refresh() {
    const turn = (to) => ((before = to), refresh());
    const loadJob = async () => chosen && ask("GET", `v1/jobs/${encodeURIComponent(chosen)}`);
    return Promise.all([
      follow(detail, loadJob, (job) => (job ? jobView(model, job, refresh) : [])),
      follow(output, () => ask("GET", "v1/jobs", { before, limit: 20 }), ({ jobs, next }) =>
        el("div.card", {},
          jobs.length ? jobTable(jobs, chosen) : note("No jobs yet. Tune a problem under Solve."),
          pager(before, next, turn))),
    ]);
  }

  (async function poll() {
    if (!section.hidden && !document.hidden) await refresh();
    setTimeout(poll, 1000);
  })();
  return (id) => ((chosen = id), refresh());
}

function jobTable(jobs, chosen) {
  const row = (job) => ({
    cells: [
      el("code", {}, subject(job.request)),
      job.request.arch,
      badge(job.state),
      meter(job.progress),
      new Date(job.created_at * 1000).toLocaleString(),
    ],
    choose: () => (location.hash = `jobs/${job.id}`),
    current: job.id === chosen,
  });
  return table(["problem", "target", "state", "progress", "asked"], jobs.map(row));
}

function jobView(model, job, refresh) {
  const { progress, request, result } = job;
  const isOpen = ["queued", "running"].includes(job.state);
  const problems = el("div");
  const cancel = () => show(problems, () => ask("DELETE", `v1/jobs/${job.id}`).then(refresh).then(() => []));
  const pins = Object.entries(request.set ?? {}).map(([name, value]) => `${name}=${value}`);
  const card = el("div.card", {},
    el("div.row", {},
      el("h2.code.wide", {}, [subject(request), request.arch, ...pins].join(" · ")),
      badge(job.state),
      isOpen && el("button", { onclick: cancel }, "Cancel")),
    job.waiting_for && el("p.queued", {}, `Waiting for ${job.waiting_for}.`),
    job.error && el("p.failed", { role: "alert" }, job.error),
    progress && el("p", {}, meter(progress), ` in ${Math.round(progress.seconds)} s`),
    progress?.curve.length > 0 && chart(progress, isOpen),
    progress?.backend && note(provenance(progress.backend, progress.timed_on)),
    problems);
  if (!result) return card;
  return request.workload ? [card, workloadCard(result)] : el("div.split", {}, card, answerCard(model, result));
}
