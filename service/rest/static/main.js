// The frame of the page: the tabs, the target, and the view that the URL names.

import { ask, useAnswer } from "./api.js";
import { amend, go, link, useRoute } from "./route.js";
import { html, Model, render, useEffect, useErrorBoundary, useLayoutEffect } from "./ui.js";
import { CheckView } from "./views/check.js";
import { JobView } from "./views/job.js";
import { JobsView } from "./views/jobs.js";
import { LookUpView } from "./views/lookup.js";
import { SolveView } from "./views/solve.js";
import { TuneView } from "./views/tune.js";
import { WinnersView } from "./views/winners.js";
import { Refusal } from "./widgets.js";

const VIEWS = {
  solve: ["Solve", SolveView],
  check: ["Check", CheckView],
  lookup: ["Look up", LookUpView],
  tune: ["Tune", TuneView],
  jobs: ["Jobs", JobsView],
  winners: ["Winners", WinnersView],
};
const lastParams = {}; // by view, so that a tab opens as it was left

function Page({ model }) {
  const route = useRoute();
  const view = Object.hasOwn(VIEWS, route.view) ? route.view : "solve";
  const id = view === "jobs" ? route.id : null;
  const path = id ? `${view}/${id}` : view;
  const arch = route.params.arch || localStorage.arch || model.arch;
  const params = { ...route.params, arch };
  if (!id) lastParams[view] = params;

  useLayoutEffect(() => void (route.params.arch || amend({ arch })));
  useEffect(() => {
    document.title = `${VIEWS[view][0]} · cktune`;
    scrollTo(0, 0);
  }, [path]);
  const retarget = (name) => go(path, { ...params, arch: (localStorage.arch = name), chosen: null });

  return html`
    <header>
      <h1><img src="page/icon.svg" alt="" width="22" height="22" /> cktune</h1>
      <nav>
        ${Object.entries(VIEWS).map(([name, [label]]) => html`
          <a href=${link(name, { ...lastParams[name], arch })} aria-current=${name === view ? "page" : null}>${label}</a>`)}
      </nav>
      <${TargetField} targets=${model.targets} arch=${arch} onChange=${retarget} />
    </header>
    <main id=${view}>
      <${Guarded} key=${path} View=${id ? JobView : VIEWS[view][1]} id=${id} params=${params} turn=${route.turn} />
    </main>`;
}

function TargetField({ targets, arch, onChange }) {
  const isListed = targets.some(({ name, products }) => [name, ...products].includes(arch));
  return html`
    <label class="inline">Target
      <select value=${arch} onChange=${(event) => onChange(event.target.value)}>
        ${!isListed && html`<option>${arch}</option>`}
        ${targets.map(({ name, products }) => html`
          <optgroup label=${name}>
            <option value=${name}>${name}</option>
            ${products.map((product) => html`<option value=${product}>${product} (${name})</option>`)}
          </optgroup>`)}
      </select>
    </label>`;
}

/** A view that fails to draw says so, and leaves the tabs working. */
function Guarded({ View, ...props }) {
  const [error, reset] = useErrorBoundary((thrown) => reportError(thrown));
  useEffect(() => void (error && reset()), [location.hash]);
  return error ? html`<${Refusal} error=${error} lead="The page could not draw this" />` : html`<${View} ...${props} />`;
}

function App() {
  const { value, error } = useAnswer(() => ask("GET", "v1/model"), [], (model) => !model);
  if (value) return html`<${Model.Provider} value=${value}><${Page} model=${value} /><//>`;
  return html`<main><${Refusal} error=${error} /></main>`;
}

render(html`<${App} />`, document.body.appendChild(document.createElement("div")));
