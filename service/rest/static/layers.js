// The lines of a file that are left out, and the names of those that are not.

import { count, html, sum } from "./ui.js";
import { Table, Words } from "./widgets.js";

export const Layer = ({ problem, names }) => html`${names.length > 0 && html`<b>${names.join(", ")}</b><br />`}<code>${problem}</code>`;

/** As in "3, 7–9, 12". */
function ranges(numbers) {
  const spans = [];
  for (const n of new Set(numbers)) n === spans.at(-1)?.[1] + 1 ? spans.at(-1)[1]++ : spans.push([n, n]);
  return spans.map(([first, last]) => (first === last ? first : `${first}–${last}`)).join(", ");
}

/** `untuned` lists the layers among `items` that were read, and then got no result. */
export function LeftOut({ items, untuned = [] }) {
  const columns = {
    calls: (each) => each.count.toLocaleString("en"),
    lines: ({ lines, count }) => html`<div class="lines">${lines.length < count ? "from " : ""}${ranges(lines)}</div>`,
    why: ({ reason }) => html`<span class="reason"><${Words} text=${reason} /></span>`,
  };
  return items.length > 0 && html`
    <section class="card warning" aria-label="Left out">
      <h2>${count(sum(items, (each) => each.count), "call")} left out</h2>
      <${Table} columns=${columns} items=${items} wide=${["why"]} />
      ${untuned.length > 0 && html`
        <h3>Of those, ${count(untuned.length, "problem")} could be read</h3>
        <ul>${untuned.map((each) => html`<li><code>${each}</code></li>`)}</ul>`}
    </section>`;
}
