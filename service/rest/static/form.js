// Forms. What is typed is a draft, and submitting it puts the draft in the URL. Only the server validates.

import { go } from "./route.js";
import { html, useModel, useRef, useState } from "./ui.js";

const drafts = {}; // by view, so that a visit to another tab loses nothing
const LABELS = { dtype: "Type", max_error: "Max error", compute_units: "Compute units", ck: "CK" };
const filled = (values) => Object.entries(values).filter(([, value]) => String(value ?? "")).sort();

/**
 * `asked` is the form as the URL has it, and `draft` as the user sees it. The draft starts from `blank`
 * where the URL asks nothing.
 */
export function useForm(view, { arch, chosen, format, before, ...asked }, blank = {}) {
  const [, redraw] = useState();
  const key = JSON.stringify(filled(asked));
  const isAsked = key !== "[]";
  if (drafts[view]?.key !== key) drafts[view] = { key, values: isAsked ? asked : blank };
  const own = drafts[view];
  return {
    asked,
    isAsked,
    draft: own.values,
    isEmpty: filled(own.values).length === 0,
    isEdited: JSON.stringify(filled(own.values)) !== key,
    edit: (changes) => ((own.values = { ...own.values, ...changes }), redraw({})),
    submit: (changes) => go(view, { arch, format, ...own.values, ...changes }),
  };
}

export function Form({ onSubmit, children }) {
  return html`<form class="card" onSubmit=${(event) => (event.preventDefault(), onSubmit())}>${children}</form>`;
}

const bound = (form, name) => ({ value: form.draft[name] ?? "", onInput: (event) => form.edit({ [name]: event.target.value }) });

/** With one row, Enter submits, and pasted lines stay lines. With more, Ctrl+Enter submits. */
export function TextField({ form, name, label, rows = 1, placeholder }) {
  function press(event) {
    if (event.key !== "Enter" || event.isComposing || event.shiftKey) return;
    if (rows === 1 || event.ctrlKey || event.metaKey) event.preventDefault(), event.target.form.requestSubmit();
  }
  const lines = (form.draft[name] ?? "").split("\n", 8).length;
  return html`
    <label class="wide">${label}
      <textarea class=${rows === 1 ? "code line" : "code"} spellcheck=${false} aria-label=${label} placeholder=${placeholder}
        rows=${Math.max(rows, lines)} onKeyDown=${press} ...${bound(form, name)} />
    </label>`;
}

export function FileButton({ label, onFile }) {
  const input = useRef();
  const take = ({ target }) => (target.files[0] && onFile(target.files[0]), (target.value = ""));
  return html`
    <button type="button" onClick=${() => input.current.click()}>${label}</button>
    <input type="file" hidden ref=${input} onChange=${take} />`;
}

/** Puts a file's text in a field. Unlike `File.text`, a FileReader heeds a byte order mark. */
export const intoField = (form, name) => (file) =>
  Object.assign(new FileReader(), { onload: ({ target }) => form.edit({ [name]: target.result }) }).readAsText(file);

export function FamilyField({ form, onOp }) {
  const { ops, families } = useModel();
  const { op = "", family = "" } = form.draft;
  function choose(event) {
    const [op, family] = event.target.value.split("/");
    form.edit({ op, family });
    onOp?.(op);
  }
  return html`
    <label>Family
      <select value="${op}/${family}" onChange=${choose}>
        <option value="/">any</option>
        ${family && !op && html`<option value="/${family}">${family}</option>`}
        ${ops.map((op) => html`
          <optgroup label=${op}>
            <option value="${op}/">any ${op}</option>
            ${families.filter((each) => each.op === op).map(({ name }) => html`<option value="${op}/${name}">${name} ${op}</option>`)}
          </optgroup>`)}
      </select>
    </label>`;
}

/** The options of a REST body, less those that have a field of their own. */
export const optionsOf = (model, body) =>
  model.options[body].filter(({ name }) => !["arch", "problem", "op", "family", "format", "baseline"].includes(name));

function OptionField({ form, option: { name, meaning, choices, is_number }, isExplained }) {
  const label = LABELS[name] ?? name[0].toUpperCase() + name.slice(1).replaceAll("_", " ");
  const shared = { "aria-label": label, title: meaning, ...bound(form, name) };
  const listed = new Set([...choices, ...(shared.value ? [shared.value] : [])]);
  return html`
    <label class="option">${label}
      ${choices.length && !is_number
        ? html`<select ...${shared}><option value="">auto</option>${[...listed].map((each) => html`<option>${each}</option>`)}</select>`
        : html`<input placeholder="auto" autocomplete="off" ...${shared} />`}
      ${isExplained && html`<small>${meaning}</small>`}
    </label>`;
}

export const Options = ({ options, names, ...field }) =>
  options.filter(({ name }) => names.includes(name)).map((option) => html`<${OptionField} option=${option} ...${field} />`);

/** The options that are not `shown` elsewhere. The fold starts open if the URL sets one, or one of `also`. */
export function MoreOptions({ form, options, shown, also = [], children }) {
  const names = options.map(({ name }) => name).filter((name) => !shown.includes(name));
  return html`
    <details open=${[...names, ...also].some((name) => form.asked[name])}>
      <summary>More options</summary>
      <div class="stack">
        <div class="options"><${Options} form=${form} options=${options} names=${names} isExplained /></div>
        ${children}
      </div>
    </details>`;
}

/** The values of `options` for a body. Text that is no number goes as it is, for the server to refuse. */
export function optionValues(options, values) {
  const typed = (text, isNumber) => (isNumber && text && isFinite(text) ? Number(text) : text);
  return Object.fromEntries(options.map(({ name, is_number }) => [name, typed(values[name]?.trim(), is_number)]));
}
