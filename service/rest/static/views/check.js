// Why an instance is illegal, and the nearest one that is not.

import { ask, useAnswer } from "../api.js";
import { FileButton, Form, intoField, Options, optionsOf, TextField, useForm } from "../form.js";
import { InstanceCard } from "../instance.js";
import { CopyButton } from "../output.js";
import { amend } from "../route.js";
import { html, useModel } from "../ui.js";
import { Answered, Badge, Name, Split, Table, Violations, Words } from "../widgets.js";

const wordFor = ({ valid, error }) => (error ? "unreadable" : valid ? "legal" : "illegal");

export function CheckView({ params, turn }) {
  const form = useForm("check", params);
  const { instances, problem, epilogue } = form.asked;
  const body = { arch: params.arch, instances, problem: problem?.trim(), epilogue };
  const answer = useAnswer(async () => form.isAsked && ask("POST", "v1/check", body), [body, turn]);
  return html`
    <${Form} onSubmit=${form.submit}>
      <${TextField} form=${form} name="instances" label="Instances" rows=${4} placeholder="C++ source, whole types, or lines like DeviceOp: 256, 128, …" />
      <div class="row">
        <${TextField} form=${form} name="problem" label="Problem" placeholder="Optional" />
        <${Options} form=${form} options=${optionsOf(useModel(), "solve")} names=${["epilogue"]} />
        <${FileButton} label="Upload a source file" onFile=${intoField(form, "instances")} />
        <button class="primary">Check</button>
      </div>
    <//>
    ${form.isAsked
      ? html`<${Answered} answer=${answer} waiting="Checking…">${(found) => html`<${Verdicts} ...${found} params=${params} />`}<//>`
      : html`<p class="hint">Check names each rule that an instance breaks, and gives the nearest instance that breaks none.</p>`}`;
}

function Verdicts({ verdicts, params }) {
  const chosen = verdicts[params.chosen - 1] ?? verdicts.find((each) => !each.valid) ?? verdicts[0];
  const tally = [...Map.groupBy(verdicts, wordFor)].map(([word, own]) => `${own.length} ${word}`).join(", ");
  const columns = {
    line: (each) => each.line,
    verdict: (each) => html`<${Badge} word=${wordFor(each)} />`,
    why: ({ error, violations, note }) =>
      html`<${Words} text=${[error || violations.map((each) => each.rule).join(", "), note].filter(Boolean).join("; ")} />`,
  };
  const verdict = html`<${Verdict} ...${chosen} arch=${params.arch} />`;
  const nearest = chosen.nearest && html`
    <${InstanceCard} title="The nearest legal instance" instance=${chosen.nearest} arch=${params.arch}
      marked=${chosen.changes.map((each) => each.name)} format=${params.format} />`;
  if (verdicts.length === 1) return nearest ? html`<${Split} detail=${nearest}>${verdict}<//>` : verdict;
  return html`
    <${Split} detail=${html`${verdict}${nearest}`}>
      <div class="card">
        <h2>${tally}</h2>
        <${Table} columns=${columns} items=${verdicts} wide=${["why"]} chosen=${chosen} onChoose=${(_, i) => amend({ chosen: i + 1 })} />
      </div>
    <//>`;
}

function Verdict({ line, valid, error, note, violations, changes, repaired, arch }) {
  return html`
    <section class="card" aria-label="Verdict">
      <div class="row"><h2>Line ${line}, on ${arch}</h2><${Badge} word=${wordFor({ valid, error })} /></div>
      ${valid && html`<p>The instance breaks no rule. It has not run.</p>`}
      ${note && html`<p class="stale"><${Words} text=${note} /></p>`}
      ${error ? html`<p><${Words} text=${error} /></p>` : !valid && html`<${Violations} violations=${violations} />`}
      ${!valid && !error && !repaired && html`<p class="muted">No instance near this one is legal.</p>`}
      ${repaired && html`
        <h3>These changes make it legal</h3>
        <ul class="changes">
          ${changes.map((each) => html`<li><code><${Name} text=${each.name} /></code> <span class="code"><del>${each.old}</del> → <ins>${each.new}</ins></span></li>`)}
        </ul>
        <div class="row"><h3 class="wide">Your text, repaired</h3><${CopyButton} label="Copy the repair" text=${repaired} /></div>
        <pre tabindex="0">${repaired}</pre>`}
    </section>`;
}
