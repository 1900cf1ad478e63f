// One instance, and one answer, in full.

import { badge, el, figure, note, ratio } from "./dom.js";

export const written = (value) => (Array.isArray(value) ? `S<${value}>` : String(value));

export function copyButton(label, text) {
  const button = el("button", { type: "button" }, label);
  button.onclick = async () => {
    if (navigator.clipboard) {
      await navigator.clipboard.writeText(text);
    } else {
      // Browsers keep `clipboard` from plain HTTP on any host but this one.
      const field = document.body.appendChild(el("textarea", {}, text));
      field.select();
      document.execCommand("copy");
      field.remove();
    }
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = label), 1200);
  };
  return button;
}

export function instanceView(model, instance, { title, changed = [] }) {
  const family = model.families.find((each) => each.device_op === instance.device_op);
  const meaning = (name) => family?.parameters.find((each) => each.name === name)?.meaning;
  const runtime = family?.parameters.filter((each) => each.is_runtime) ?? [];
  const row = ([name, value]) =>
    el(changed.includes(name) ? "tr.changed" : "tr", { title: meaning(name) },
      el("td", {}, el("code", {}, name)), el("td", {}, written(value)));
  return [
    el("div.row", {}, el("h2", {}, title), badge(instance.evidence)),
    el("div.row", {}, copyButton("Copy C++", instance.cpp), copyButton("Copy row", instance.row)),
    el("code.muted", {}, instance.device_op),
    runtime.map(({ name }) => note(`${name}=${instance.params[name]} is not in the type: pass it to MakeArgument.`)),
    el("div.scroll", {}, el("table.parameters", {}, Object.entries(instance.params).map(row))),
    el("details", {}, el("summary", {}, "The whole C++ type"), el("pre", {}, instance.cpp)),
  ].flat();
}

/** Where the times came from. Only those of the rocm back end are AMD's. */
export function provenance(backend, timedOn) {
  if (timedOn) return `Timed on ${timedOn}.${backend === "rocm" ? "" : " These are not AMD times."}`;
  const place = { cpu: "the CPU", cuda: "an NVIDIA GPU", emulator: "AMD’s emulator" }[backend];
  return `Verified on ${place} and not timed: ranked by the cost estimate.`;
}

export function answerCard(model, answer) {
  const { best, stock, speedup, environment } = answer;
  const compared = stock?.time_ms && `${figure(stock.time_ms)} ms, best of ${answer.stock_tried} of ${answer.stock_shipped}`;
  const facts = [
    best.time_ms && `${figure(best.time_ms)} ms, ${figure(best.tflops)} TFLOP/s.`,
    speedup && `${ratio(speedup)} the speed of CK’s stock instance (${compared}).`,
    !speedup && compared && `No speed-up is known: CK’s stock instances were not all ruled out (${compared}).`,
    best.error && `The rms error is ${ratio(best.error)} the unsplit kernel’s.`,
  ].filter(Boolean);
  const [title, ...rest] = instanceView(model, best, { title: "Winner" });
  return el("div.card", {}, title,
    facts.length > 0 && el("p", {}, facts.join(" ")),
    note(provenance(environment.backend, best.device), ` Built with ${environment.compiler}.`),
    answer.stale && el("p.stale", {}, "Tuned on another CK than the one that the rules describe."),
    answer.expired && el("p.stale", {}, "This verdict has expired: the emulation or the tolerance has changed."),
    rest);
}
