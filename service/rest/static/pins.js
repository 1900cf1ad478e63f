// Pins. A form and the URL hold them as a list of NAME=VALUES.

import { html, useModel } from "./ui.js";

const split = (pin) => pin.match(/^([^=]*)=?(.*)$/s).slice(1);

/** A body's `set`. A repeated name gathers its values. */
export function pinValues(pins = []) {
  const pairs = pins.map((pin) => split(pin).map((part) => part.trim())).filter(([name, values]) => name || values);
  return Object.fromEntries([...Map.groupBy(pairs, ([name]) => name)].map(([name, own]) => [name, own.map(([, x]) => x).join()]));
}

export const withPins = (pins, change) => Object.entries({ ...pinValues(pins), ...change }).map((pair) => pair.join("="));

export function PinButton({ form }) {
  function add({ target }) {
    form.edit({ set: [...(form.draft.set ?? []), "="] });
    queueMicrotask(() => target.form.querySelector(".pin:last-of-type input").focus());
  }
  return html`<button type="button" onClick=${add}>Pin a value</button>`;
}

export function Pins({ form }) {
  const { op, family, set = [] } = form.draft;
  const families = useModel().families.filter((each) => (op || each.op) === each.op && (family || each.name) === each.name);
  const parameters = Map.groupBy(families.flatMap((each) => each.parameters), ({ name }) => name);

  function row(pin, i) {
    const [name, values] = split(pin);
    const [parameter] = parameters.get(name.trim()) ?? [];
    const put = (...pins) => form.edit({ set: set.toSpliced(i, 1, ...pins) });
    return html`
      <div class="pin">
        <input class="code" list="parameters" aria-label="Parameter" placeholder="parameter" value=${name}
          onInput=${({ target }) => put(target.value.includes("=") ? target.value : `${target.value}=${values}`)} />
        =
        <input class="code" aria-label="Values" placeholder=${parameter?.usual.slice(0, 5).join(", ") ?? "values"} value=${values}
          onInput=${({ target }) => put(`${name}=${target.value}`)} />
        <button type="button" aria-label="Remove this pin" onClick=${() => put()}>×</button>
        <span class="muted">${parameter?.meaning}</span>
      </div>`;
  }
  return set.length > 0 && html`
    <div class="pins">
      <datalist id="parameters">${[...parameters.keys()].map((name) => html`<option value=${name} />`)}</datalist>
      ${set.map(row)}
    </div>`;
}
