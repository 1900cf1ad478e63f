// The instance to use for a problem, whether or not it was tuned.

import { ask, useAnswer } from "../api.js";
import { Forget } from "../forget.js";
import { Form, MoreOptions, Options, optionsOf, optionValues, TextField, useForm } from "../form.js";
import { AnswerCard, EvidenceKey, timedOn } from "../instance.js";
import { LeftOut } from "../layers.js";
import { amend, link } from "../route.js";
import { figure, html, useModel } from "../ui.js";
import { Answered, Badge, Refusal, Split, Table } from "../widgets.js";

const SHOWN = ["epilogue", "for"];
const TITLES = { exact: "Winner", nearest: "A near shape’s winner", predicted: "The model’s best" };
const DIFFERENCES = { compute_units: "number of compute units", device: "GPU", ck: "CK", compiler: "compiler" };

/** An answer for each problem of the text: a line may have three directions, and a log many lines. */
export async function lookUp(text, asker) {
  const { layers, left_out } = await ask("POST", "v1/problems", { epilogue: asker.epilogue }, new Blob([text]));
  const { answers } = await ask("POST", "v1/best", { ...asker, problems: layers.map((each) => each.problem) });
  return { answers, left_out };
}

export function LookUpView({ params, turn }) {
  const model = useModel();
  const options = optionsOf(model, "best");
  const form = useForm("lookup", params, { problem: model.example });
  const asker = { arch: params.arch, ...optionValues(options, form.asked) };
  const { problem } = form.asked;
  const answer = useAnswer(async () => problem && lookUp(problem, asker), [problem, asker, turn]);
  return html`
    <${Form} onSubmit=${form.submit}>
      <div class="row">
        <${TextField} form=${form} name="problem" label="Problem" placeholder="One line or several, in any tool’s spelling" />
        <${Options} form=${form} options=${options} names=${SHOWN} />
        <button class="primary">Look up</button>
      </div>
      <${MoreOptions} form=${form} options=${options} shown=${SHOWN} />
    <//>
    ${problem
      ? html`<${Answered} answer=${answer} waiting="Looking…">${(found) => html`<${Matches} ...${found} params=${params} />`}<//>`
      : html`<p class="hint">A look-up gives the problem’s winner; else a near shape’s, if it is legal here; else the model’s best.</p>`}`;
}

export function Matches({ answers, left_out, params }) {
  const chosen = answers[params.chosen - 1] ?? answers[0];
  const columns = {
    problem: ({ problem }) => html`<code>${problem.text ?? problem}</code>`,
    match: ({ match }) => html`<${Badge} word=${match ?? "none"} />`,
    evidence: ({ best }) => best && html`<${Badge} word=${best.evidence} />`,
  };
  const detail = chosen?.best
    ? html`
      <${AnswerCard} answer=${chosen} title=${TITLES[chosen.match]} format=${params.format}>
        ${chosen.match === "exact" && html`<${Forget} key=${chosen.problem.text} answer=${chosen} />`}
      <//>`
    : chosen && html`<${Refusal} error=${new Error(chosen.error)} />`;
  return html`
    <${LeftOut} items=${left_out} />
    ${chosen && html`
      <${Split} detail=${detail}>
        ${answers.length > 1 && html`
          <div class="card">
            <${Table} columns=${columns} items=${answers} wide=${["problem"]} chosen=${chosen} onChoose=${(_, i) => amend({ chosen: i + 1 })} />
          </div>`}
        ${chosen.best && html`<${Match} answer=${chosen} arch=${params.arch} />`}
        <${EvidenceKey} />
      <//>`}`;
}

function Match({ answer: { match, problem, tuned_for, source, differs = [] }, arch }) {
  const where = source?.environment;
  return html`
    <section class="card" aria-label="Match">
      <div class="row"><h2>The match</h2><${Badge} word=${match} /></div>
      ${match === "exact" && html`<p>This very problem was tuned.</p>`}
      ${match === "predicted" && html`<p>No tuned shape is near this problem, so the instance is the solver’s first, by the cost estimate.</p>`}
      ${match === "nearest" && html`
        <p>This problem was not tuned. The instance is legal for it, and won on this shape:</p>
        <a class="code problem" href=${link("lookup", { arch, problem: tuned_for.text })}>${tuned_for.text}</a>
        <p>There it was <${Badge} word=${source.evidence} />
          ${source.time_ms ? ` at ${figure(source.time_ms)} ms on ${timedOn(where.device, where.backend)}.` : ` on the ${where.backend} back end, and not timed.`}</p>`}
      ${differs.length > 0 && html`<p class="stale">It was tuned with another ${differs.map((each) => DIFFERENCES[each] ?? each).join(" and ")}.</p>`}
      <div><a class="button" href=${link("tune", { arch, text: problem.text })}>Tune this problem</a></div>
    </section>`;
}
