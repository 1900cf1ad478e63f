// The pieces that every view is made of.

import { html, useRef } from "./ui.js";

export const Badge = ({ word }) => html`<span class="badge ${word}">${word}</span>`;

/** The server's text, in which `backticks` mark code. */
export const Words = ({ text }) => text.split(/`([^`]*)`/).map((part, i) => (i % 2 ? html`<code>${part}</code>` : part));

export const Notes = ({ notes }) =>
  notes?.length > 0 && html`<ul class="notes">${notes.map((text) => html`<li><${Words} text=${text} /></li>`)}</ul>`;

/** CK's long names may break before each word. */
export const Name = ({ text }) => text.split(/(?<=[a-z])(?=[A-Z])|(?<=_)/).map((part) => [part, html`<wbr />`]);

/** Each figure is `[value, label]`. One that is false is left out. */
export const Figures = ({ figures }) =>
  figures.some(Boolean) && html`
    <div class="figures">${figures.filter(Boolean).map(([value, label]) => html`<div><b>${value}</b> ${label}</div>`)}</div>`;

export const Violations = ({ violations }) => html`
  <ul class="violations">
    ${violations.map(({ rule, message, source }) => html`
      <li><b>${rule}</b>: ${message} ${source && html`<span class="muted">(${source})</span>`}</li>`)}
  </ul>`;

/** `onPins` takes the change to the pins that the user picks from a conflict's offers. */
export function Refusal({ error, lead, onPins }) {
  if (!error) return null;
  // A conflict has a line for each family with its violations indented below, and then a line of offers.
  const left = [...(error.violations ?? [])];
  const offers = (onPins && error.nearest_pins) || [];
  const parts = error.message.split(/\n(?! )/).map((part) => part.split("\n")).slice(0, offers.length ? -1 : undefined);
  const spelt = (change) => Object.entries(change).map((pair) => pair.join("=")).join(" with ");
  return html`
    <div class="card refusal" role="alert">
      ${parts.map(([headline, ...rules], i) => html`
        <p>${lead && i === 0 && html`<b>${lead}: </b>`}<${Words} text=${left.length ? headline : [headline, ...rules].join(" ")} /></p>
        ${left.length > 0 && rules.length > 0 && html`<${Violations} violations=${left.splice(0, rules.length)} />`}`)}
      ${offers.length > 0 && html`
        <div class="row">The nearest values that work:
          ${offers.map((change) => html`<button class="code" onClick=${() => onPins(change)}>${spelt(change)}</button>`)}
        </div>`}
    </div>`;
}

/** An answer of `useAnswer`. The child is a function of its value. */
export function Answered({ answer: { value, error, isWaiting }, waiting, children, ...refusal }) {
  return html`
    ${isWaiting && html`<p class="card waiting" role="status">${waiting}</p>`}
    <${Refusal} error=${error} ...${refusal} />
    ${value && children(value)}`;
}

/**
 * `columns` maps each heading to a function of an item and its index. `wide` names the columns that hold
 * long text. A click or Enter on a row calls `onChoose`. In a narrow place, each row becomes a paragraph.
 */
export function Table({ columns, items, wide = [], chosen, onChoose, keyOf }) {
  const cells = Object.entries(columns);
  function press(event) {
    const next = { ArrowDown: event.target.nextElementSibling, ArrowUp: event.target.previousElementSibling }[event.key];
    if (event.key === "Enter") event.target.click();
    if (next) event.preventDefault(), next.focus();
  }
  const choosing = (item, i) => onChoose && { tabindex: 0, onKeyDown: press, onClick: ({ target }) => target.closest("a") || onChoose(item, i) };
  return html`
    <div class="table"><table>
      <thead><tr>${cells.map(([name]) => html`<th><${Name} text=${name} /></th>`)}</tr></thead>
      <tbody>
        ${items.map((item, i) => html`
          <tr key=${keyOf?.(item) ?? i} aria-current=${item === chosen ? "true" : null} ...${choosing(item, i)}>
            ${cells.map(([name, cell]) => html`<td class=${wide.includes(name) ? "long" : null} data-label=${name}>${cell(item, i)}</td>`)}
          </tr>`)}
      </tbody>
    </table></div>`;
}

/** A list beside the `detail` of its chosen row. Choosing a row brings the detail into view. */
export function Split({ detail, children }) {
  const side = useRef();
  function reveal(event) {
    if (!event.target.closest("tr[tabindex]")) return;
    side.current.scrollTop = 0;
    const { top } = side.current.getBoundingClientRect();
    if (top < 0 || top > innerHeight - 200) side.current.scrollIntoView();
  }
  return html`<div class="split"><div class="stack" onClick=${reveal}>${children}</div><div class="detail" ref=${side}>${detail}</div></div>`;
}

/** `onTurn` takes the `before` of another page. */
export const Pager = ({ before, next, onTurn }) =>
  (before || next) && html`
    <div class="row">
      ${before && html`<button onClick=${() => onTurn(null)}>Newest</button>`}
      ${next && html`<button onClick=${() => onTurn(next)}>Older</button>`}
    </div>`;
