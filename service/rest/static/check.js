// Why an instance is illegal, and the nearest one that is not.

import { ask, badge, el, show, target, violationList } from "./dom.js";
import { instanceView } from "./instance.js";

export function checkTab(section, model) {
  const form = section.querySelector("form");
  form.onsubmit = (event) => {
    event.preventDefault();
    const { instances, problem } = form.elements;
    const asked = { arch: target(), instances: instances.value, problem: problem.value.trim() };
    show(section.querySelector(".output"), async () => {
      const { verdicts } = await ask("POST", "v1/check", asked);
      return verdicts.map((each) => verdictView(model, asked.arch, each));
    }, "Checking…");
  };
  return () => {};
}

function verdictView(model, arch, { line, valid, violations, nearest, changed }) {
  const verdict = el("div.card", {},
    el("div.row", {}, el("h2", {}, `Line ${line}, on ${arch}`), badge(valid ? "legal" : "illegal")),
    !valid && violationList(violations));
  if (!nearest) return verdict;
  const repair = instanceView(model, nearest, { title: "The nearest legal instance", changed });
  return el("div.split", {}, verdict, el("div.card", {}, repair));
}
