// Starting a job, for one problem or a whole network, after a look at what the job would do.

import { ask, useAction, useAnswer } from "../api.js";
import { FamilyField, FileButton, Form, intoField, MoreOptions, Options, optionsOf, optionValues, TextField, useForm } from "../form.js";
import { Layer, LeftOut } from "../layers.js";
import { PinButton, Pins, pinValues, withPins } from "../pins.js";
import { go } from "../route.js";
import { count, html, sum, useMemo, useModel } from "../ui.js";
import { Answered, Figures, Notes, Refusal, Table } from "../widgets.js";

const SHOWN = ["epilogue", "trials", "budget", "pick", "for"];
const LONGEST_LINKED = 20_000; // characters of pasted text. For more, and for a file, the URL holds what was read.
const files = new Map(); // by what was read from each, to read again with another type or epilogue

const readProblems = (model, file, values) =>
  ask("POST", "v1/problems", { ...optionValues(model.options.problems, values), file_name: file.name }, file);

async function previewJob(model, arch, asked) {
  const read = asked.read ? JSON.parse(asked.read) : await readProblems(model, new Blob([asked.text]), asked);
  const { layers, left_out } = read;
  if (!layers.length) return read;
  const { op, family, baseline } = asked;
  const body = { arch, workload: layers, left_out, op, family, baseline: baseline?.trim(), set: pinValues(asked.set), ...optionValues(optionsOf(model, "job"), asked) };
  body.title ||= asked.file;
  return { ...read, body, ...(await ask("POST", "v1/preview", body)) };
}

export function TuneView({ params, turn }) {
  const model = useModel();
  const options = optionsOf(model, "job");
  const form = useForm("tune", params);
  const { text = "", file: name } = form.draft;
  const hasProblems = Boolean(form.asked.text || form.asked.read);
  const answer = useAnswer(async () => hasProblems && previewJob(model, params.arch, form.asked), [params.arch, form.asked, turn]);

  const submit = useAction(async (given) => {
    const file = given ?? (text.length > LONGEST_LINKED ? new File([text], "pasted text") : files.get(form.draft.read));
    if (!file && !name && !text.trim()) throw new Error("a job needs a problem: paste one, or upload a log");
    const reading = (values) => model.options.problems.map((each) => values[each.name] ?? "").join();
    if (!file && name && reading(form.draft) !== reading(form.asked)) {
      throw new Error(`upload ${name} again to read it with these options: the page keeps only what it has read`);
    }
    if (!file) return form.submit();
    const read = JSON.stringify(await readProblems(model, file, form.draft));
    files.set(read, file);
    form.submit({ text: null, file: file.name, read });
  });

  return html`
    <${Form} onSubmit=${submit.run}>
      ${name
        ? html`<div class="row">Problems from <code class="problem">${name}</code>
            <button type="button" onClick=${() => form.edit({ file: null, read: null })}>Remove</button></div>`
        : html`<${TextField} form=${form} name="text" label="Problems" rows=${4}
            placeholder=${`One problem, or a whole log of MIOpen, hipBLASLt, rocBLAS, ckProfiler or TunableOp.\n${model.example}  # a layer's name`} />`}
      <div class="options"><${FamilyField} form=${form} /><${Options} form=${form} options=${options} names=${SHOWN} isExplained /></div>
      <${Pins} form=${form} />
      <${MoreOptions} form=${form} options=${options} shown=${SHOWN} also=${["baseline"]}>
        <${TextField} form=${form} name="baseline" label="Baseline" rows=${2} placeholder="The instances that you ship today, to compare with" />
        <div><${FileButton} label="Upload a baseline" onFile=${intoField(form, "baseline")} /></div>
      <//>
      <div class="row">
        <button class="primary">Preview</button>
        <${FileButton} label="Upload a log" onFile=${submit.run} />
        <${PinButton} form=${form} />
      </div>
    <//>
    ${submit.isBusy && html`<p class="card waiting" role="status">Reading…</p>`}
    <${Refusal} error=${submit.error} />
    ${hasProblems
      ? html`
        <${Answered} answer=${answer} waiting="Reading…" onPins=${(change) => form.submit({ set: withPins(form.asked.set, change) })}>
          ${(preview) => html`<${Preview} ...${preview} arch=${params.arch} isEdited=${form.isEdited} />`}
        <//>`
      : html`<p class="hint">A job builds instances on the server, verifies them, and times them if it has a GPU. The preview shows how each line was understood, and starts nothing.</p>`}`;
}

function Preview({ body, title, layers, left_out, notes, ignored, arch, isEdited }) {
  const start = useAction(async () => go(`jobs/${(await ask("POST", "v1/jobs", body)).id}`, { arch }));
  const usable = useMemo(() => layers.filter((each) => !each.error), [layers]);
  const refused = layers.filter((each) => each.error).map(({ line, weight, problem, error }) =>
    ({ lines: [line], count: weight, reason: `\`${problem}\`\n${error}` }));
  const leftOut = [...left_out, ...refused].sort((a, b) => a.lines[0] - b.lines[0]);
  const columns = {
    line: (each) => each.line,
    problem: (each) => html`<${Layer} ...${each} />`,
    calls: (each) => each.weight.toLocaleString("en"),
    families: ({ families }) => families?.join(", ") ?? html`<span class="muted">not checked yet</span>`,
  };
  // Up to thousands of rows, which need not be drawn again for each key that is typed in the form.
  const table = useMemo(() => html`<${Table} columns=${columns} items=${usable} wide=${["problem"]} />`, [usable]);
  return html`
    <section class="card" aria-label="Preview">
      <div class="row">
        <h2 class="wide">${body ? `${title}, for ${arch}` : "Nothing can be tuned"}</h2>
        ${isEdited && html`<span class="stale">The form has changed. Preview it again.</span>`}
        ${body && html`<button class="primary" disabled=${isEdited} onClick=${start.run}>Start the job</button>`}
      </div>
      <${Refusal} error=${start.error} lead="The job did not start" />
      <${Figures} figures=${[
        [usable.length.toLocaleString("en"), `to tune, from ${count(sum(usable, (each) => each.weight), "call")}`],
        [sum(leftOut, (each) => each.count).toLocaleString("en"), "left out"],
        ignored > 0 && [ignored.toLocaleString("en"), ignored > 1 ? "lines hold no problem" : "line holds no problem"],
      ]} />
    </section>
    <${LeftOut} items=${leftOut} />
    ${usable.length > 0 && html`
      <section class="card" aria-label="Layers">
        <h2>As cktune understands them</h2>
        <${Notes} notes=${notes} />
        ${table}
      </section>`}`;
}
