// Building elements and asking the server. Strings become text nodes, never markup.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node[name] = value;
    else if (value != null) node.setAttribute(name, value);
  }
  node.append(...children.flat().filter((child) => child || child === 0));
  return node;
}

/** `el("p.muted", {title: "a tip"}, "text", child)` */
export function el(kind, attributes = {}, ...children) {
  const [tag, ...classes] = kind.split(".");
  return fill(document.createElement(tag), { class: classes.join(" ") || null, ...attributes }, children);
}

export function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

export const badge = (word) => el(`span.badge.${word}`, {}, word);
export const note = (...text) => el("p.muted", {}, ...text);
export const figure = (number) => (number == null ? "–" : String(Number(number.toPrecision(4))));
export const ratio = (number) => (number ? `${number.toFixed(2)}×` : "–");
export const target = () => document.querySelector("#arch").value;

/** Each row is `{cells, choose, current}`. A click or Enter calls `choose`. */
export function table(head, rows) {
  const lines = rows.map(({ cells, choose, current }) => {
    const line = el("tr", { "aria-current": current ? "true" : null }, cells.map((cell) => el("td", {}, cell)));
    if (!choose) return line;
    line.tabIndex = 0;
    line.onclick = () => {
      line.closest("section").querySelector("tr[aria-current]")?.removeAttribute("aria-current");
      line.setAttribute("aria-current", "true");
      choose();
    };
    line.onkeydown = (event) => event.key === "Enter" && line.click();
    return line;
  });
  // CK's long names may break before each capital that starts a word.
  const breakable = (name) => name.split(/(?<=[a-z])(?=[A-Z])/).flatMap((part) => [part, el("wbr")]);
  const titles = el("tr", {}, head.map((name) => el("th", {}, breakable(name))));
  return el("div.scroll", {}, el("table", {}, el("thead", {}, titles), el("tbody", {}, lines)));
}

/** Buttons that call `load` with the `before` of another page. */
export const pager = (before, next, load) =>
  (before || next) && el("div.row", {},
    before && el("button", { onclick: () => load(null) }, "Newest"),
    next && el("button", { onclick: () => load(next) }, "Older"));

/** Values that are empty are left out. A refusal is thrown, with its `violations`. */
export async function ask(method, path, values = {}) {
  const given = Object.entries(values).filter(([, value]) => value != null && value !== "");
  // Not relative: a browser refuses that on a page which was opened with a password in its URL.
  const url = new URL(path, location.origin + location.pathname);
  const options = { method };
  if (method === "POST") {
    options.headers = { "Content-Type": "application/json" };
    options.body = JSON.stringify(Object.fromEntries(given));
  } else {
    url.search = new URLSearchParams(given);
  }
  const response = await fetch(url, options).catch(() => {
    throw new Error("The server does not answer.");
  });
  const body = await response.json().catch(() => ({ detail: `The server answered ${response.status}.` }));
  if (!response.ok) throw Object.assign(new Error(body.detail), { violations: body.violations });
  return body;
}

export function violationList(violations) {
  const item = ({ rule, message, source }) =>
    el("li", {}, el("b", {}, rule), `: ${message}`, source && el("span.muted", {}, ` (${source})`));
  return el("ul", {}, violations.map(item));
}

export function refusal({ message, violations }) {
  // A conflict has a line for each family, with its violations indented below.
  const [parts, left] = [[], [...(violations ?? [])]];
  for (const [headline, ...rules] of message.split(/\n(?! )/).map((part) => part.split("\n"))) {
    parts.push(el("p", {}, headline), rules.length > 0 && violationList(left.splice(0, rules.length)));
  }
  return el("div.card.refusal", { role: "alert" }, ...parts);
}

/** Fill `place` with what `make` returns or throws, unless a later call has overtaken this one. */
export async function show(place, make, waiting) {
  const turn = (place.turn = Symbol());
  if (waiting) place.replaceChildren(el("div.card", {}, note(waiting)));
  const nodes = await make().catch(refusal);
  if (place.turn === turn) place.replaceChildren(...[nodes].flat().filter(Boolean));
}
