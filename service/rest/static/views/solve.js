// Asking the solver for legal instances.

import { ask, useAnswer } from "../api.js";
import { FamilyField, Form, MoreOptions, Options, optionsOf, optionValues, TextField, useForm } from "../form.js";
import { InstanceCard } from "../instance.js";
import { PinButton, Pins, pinValues, withPins } from "../pins.js";
import { amend, go } from "../route.js";
import { figure, html, useModel, written } from "../ui.js";
import { Answered, Split, Table } from "../widgets.js";

const SHOWN = ["dtype", "epilogue", "for"];

export function SolveView({ params, turn }) {
  const model = useModel();
  const options = optionsOf(model, "solve");
  const form = useForm("solve", params, { problem: model.example });
  const { problem, op, family, set } = form.asked;
  const body = { arch: params.arch, problem: problem?.trim(), op, family, set: pinValues(set), ...optionValues(options, form.asked) };
  const answer = useAnswer(async () => form.isAsked && ask("POST", "v1/solve", body), [body, form.isAsked, turn]);

  // An empty form is a question too, so the URL must have something to tell it from no question.
  const submit = () => form.submit(form.isEmpty && { op: model.ops[0] });
  const dropExample = (op) => form.draft.problem === model.example && !model.example.startsWith(op) && form.edit({ problem: "" });
  function tune() {
    const { problem, op, family, set } = form.draft;
    const shared = optionsOf(model, "job").map(({ name }) => [name, form.draft[name]]);
    go("tune", { arch: params.arch, text: problem, op, family, set, ...Object.fromEntries(shared) });
  }

  return html`
    <${Form} onSubmit=${submit}>
      <div class="row">
        <${TextField} form=${form} name="problem" label="Problem" placeholder="Optional: a MIOpenDriver or ckProfiler line, or the short form" />
        <${FamilyField} form=${form} onOp=${dropExample} />
        <${Options} form=${form} options=${options} names=${SHOWN} />
      </div>
      <${Pins} form=${form} />
      <${MoreOptions} form=${form} options=${options} shown=${SHOWN} />
      <div class="row">
        <button class="primary">Solve</button>
        <${PinButton} form=${form} />
        <button type="button" class="last" onClick=${tune}>Tune this problem</button>
      </div>
    <//>
    ${form.isAsked
      ? html`
        <${Answered} answer=${answer} waiting="Solving…" onPins=${(change) => form.submit({ set: withPins(set, change) })}>
          ${(found) => html`<${Solution} ...${found} body=${body} params=${params} />`}
        <//>`
      : html`<p class="hint">Solve lists the template parameters that CK accepts for a problem, best first. Pin the values that you need, and the rest follow. Nothing is compiled.</p>`}`;
}

function Solution({ instances, problem, body, params }) {
  const { families } = useModel();
  const number = (instance) => instances.indexOf(instance) + 1;
  const chosen = instances[params.chosen - 1] ?? instances[0];
  function table([deviceOp, own]) {
    const { name, op, summary } = families.find((each) => each.device_op === deviceOp);
    const values = summary.map((parameter) => [parameter, (each) => written(each.params[parameter])]);
    const times = { "estimate, µs": (each) => each.estimate_us && `~${figure(each.estimate_us)}` };
    const columns = { "#": number, cost: (each) => each.cost.toFixed(2), ...(own.some((each) => each.estimate_us) && times), ...Object.fromEntries(values) };
    return html`
      <h2>${name} ${op}, legal on ${body.arch}</h2>
      <${Table} columns=${columns} items=${own} chosen=${chosen} onChoose=${(each) => amend({ chosen: number(each) })} />`;
  }
  const card = html`
    <${InstanceCard} title="Instance ${number(chosen)}" instance=${chosen} arch=${body.arch} problem=${problem}
      marked=${Object.keys(body.set)} format=${params.format} />`;
  return html`
    <${Split} detail=${card}>
      <div class="card">
        ${[...Map.groupBy(instances, (each) => each.device_op)].map(table)}
        <p class="muted">The cost is an estimate relative to the best, not a time.</p>
      </div>
    <//>`;
}
