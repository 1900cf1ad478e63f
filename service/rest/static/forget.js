// Withdrawing a stored result, after a look at what would go.

import { ask, askText, useAction, useAnswer } from "./api.js";
import { refresh } from "./route.js";
import { count, html, sum, useState } from "./ui.js";
import { Answered, Refusal } from "./widgets.js";

/** The narrowest request that names an answer's result. */
async function bodyFor(answer, isWhole) {
  const { problem, environment: { arch, backend, compiler, ck, compute_units } } = answer;
  return {
    problem: problem.text, arch, ck,
    compiler: compiler.slice(0, 200),
    backend: backend === "emulator" ? "rocm" : backend,
    compute_units: backend === "rocm" ? compute_units : null,
    instance: isWhole ? null : (await askText("POST", "v1/describe", { arch, answer, format: "row" })).text,
  };
}

export function Forget({ answer }) {
  const [isOpen, setOpen] = useState(false);
  return html`
    <details onToggle=${({ target }) => setOpen(target.open)}>
      <summary>Withdraw this result</summary>
      ${isOpen && html`<${Confirmation} answer=${answer} />`}
    </details>`;
}

function Confirmation({ answer }) {
  const [isWhole, setWhole] = useState(false);
  const forget = async (more) => ask("POST", "v1/forget", { ...(await bodyFor(answer, isWhole)), ...more });
  const trial = useAnswer(() => forget({ dry_run: true }), [answer, isWhole]);
  const withdraw = useAction(() => forget().then(refresh));
  const list = ({ withdrawn }) => html`
    <ul>
      ${withdrawn.map(({ environment: { device, backend, compiler }, measurements }) => html`
        <li>${count(measurements, "measurement")} on ${device} (${backend}), built with ${compiler}</li>`)}
    </ul>
    <div><button class="failed" disabled=${!withdrawn.length} onClick=${withdraw.run}>
      Withdraw ${count(sum(withdrawn, (each) => each.measurements), "measurement")}
    </button></div>`;
  return html`
    <div class="stack">
      <p class="muted">Nobody is served a withdrawn result, and the next job measures its instance again.</p>
      <label class="inline">
        <input type="checkbox" checked=${isWhole} onChange=${({ target }) => setWhole(target.checked)} /> Also the problem’s other instances
      </label>
      <${Answered} answer=${trial} waiting="Looking…">${list}<//>
      <${Refusal} error=${withdraw.error} lead="The withdrawal failed" />
    </div>`;
}
