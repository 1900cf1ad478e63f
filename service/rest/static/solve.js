// Asking the solver, and starting a job from the same form.

import { ask, el, note, show, table, target } from "./dom.js";
import { instanceView, written } from "./instance.js";

export function solveTab(section, model) {
  const form = section.querySelector("form");
  const [pins, output] = [".pins", ".output"].map((name) => section.querySelector(name));
  const fields = form.elements;
  const chosen = () => JSON.parse(fields.family.value || "{}");
  const parameters = () => {
    const { op, family } = chosen();
    const fits = (each) => (op ?? each.op) === each.op && (family ?? each.name) === each.name;
    return new Map(model.families.filter(fits).flatMap((each) => each.parameters.map((p) => [p.name, p])));
  };

  fields.problem.value = model.example;
  fields.family.append(new Option("any", ""));
  for (const op of new Set(model.families.map((each) => each.op))) {
    const own = model.families.filter((each) => each.op === op);
    fields.family.append(el("optgroup", { label: op },
      new Option(`any ${op}`, JSON.stringify({ op })),
      own.map(({ name }) => new Option(`${name} ${op}`, JSON.stringify({ op, family: name })))));
  }
  fields.dtype.append(new Option("auto", ""), ...model.dtypes.map((name) => new Option(name)));
  fields.epilogue.append(new Option("auto", ""), ...model.epilogues.map((name) => new Option(name)));
  form.oninput = ({ target: field }) => {
    const isExampleAmiss = fields.problem.value === model.example && !model.example.startsWith(chosen().op ?? "");
    if (isExampleAmiss) fields.problem.value = "";
    fields.dtype.disabled = fields.problem.value.trim() !== ""; // a problem has its own
    if (field !== fields.family) return;
    form.querySelector("datalist").replaceChildren(...[...parameters().keys()].map((name) => new Option(name)));
  };
  form.oninput({ target: fields.family });

  fields.pin.onclick = () => {
    const name = el("input.code", { list: "parameters", placeholder: "parameter", "aria-label": "Parameter" });
    const values = el("input.code", { placeholder: "values", "aria-label": "Values" });
    const meaning = el("span.muted.wide");
    const row = el("div.row", {}, name, "=", values,
      el("button", { type: "button", "aria-label": "Remove this pin", onclick: () => row.remove() }, "×"), meaning);
    name.oninput = () => {
      const parameter = parameters().get(name.value.trim());
      meaning.textContent = parameter?.meaning ?? "";
      values.placeholder = parameter?.usual.slice(0, 5).join(", ") ?? "values";
    };
    pins.append(row);
    name.focus();
  };

  function question() {
    const set = new Map();
    for (const row of pins.children) {
      const [name, values] = [...row.querySelectorAll("input")].map((input) => input.value.trim());
      if (name || values) set.set(name, set.has(name) ? `${set.get(name)},${values}` : values);
    }
    const [problem, epilogue] = [fields.problem.value.trim(), fields.epilogue.value];
    return { arch: target(), problem, epilogue, family: chosen().family, set: Object.fromEntries(set) };
  }

  form.onsubmit = (event) => {
    event.preventDefault();
    const asked = { ...question(), op: chosen().op, dtype: fields.dtype.disabled ? null : fields.dtype.value };
    show(output, async () => results(model, asked.arch, await ask("POST", "v1/solve", asked)), "Solving…");
  };
  fields.tune.onclick = () =>
    show(output, async () => {
      if (!fields.problem.value.trim()) throw new Error("A job needs a problem.");
      const trials = fields.trials.value && Number(fields.trials.value);
      const job = await ask("POST", "v1/jobs", { ...question(), trials });
      location.hash = `jobs/${job.id}`;
      return [];
    }, "Submitting…");
  return () => {};
}

function results(model, arch, { instances }) {
  const detail = el("div.card");
  const choose = (instance) => {
    const [title, ...rest] = instanceView(model, instance, { title: `Instance ${instances.indexOf(instance) + 1}` });
    detail.replaceChildren(title, note(`Needs of a problem: ${instance.needs}`), ...rest);
  };
  choose(instances[0]);
  const tables = [...Map.groupBy(instances, (each) => each.device_op)].flatMap(([op, own]) => {
    const family = model.families.find((each) => each.device_op === op);
    const row = (each) => ({
      cells: [instances.indexOf(each) + 1, each.cost.toFixed(2), ...family.summary.map((name) => written(each.params[name]))],
      choose: () => choose(each),
      current: each === instances[0],
    });
    return [el("h2", {}, `${family.name} ${family.op}, legal on ${arch}`), table(["#", "cost", ...family.summary], own.map(row))];
  });
  return el("div.split", {},
    el("div.card", {}, tables, note("The cost is an estimate relative to the best, not a time.")), detail);
}
