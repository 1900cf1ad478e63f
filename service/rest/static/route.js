// The URL holds each view's state, as in #solve?arch=gfx942&set=NPerBlock=64 or #jobs/ID?layer=3.

import { useLayoutEffect, useState } from "./ui.js";

const LISTS = ["set"]; // the parameters that may repeat
let redraw, turn = 0;

function read() {
  const [, path, query] = location.hash.match(/^#?([^?]*)\??(.*)$/s);
  const [view, id] = path.split("/");
  const search = new URLSearchParams(query);
  const params = Object.fromEntries([...search].map(([name, x]) => [name, LISTS.includes(name) ? search.getAll(name) : x]));
  return { view, id, params, turn };
}

/** Empty values are left out. */
export function link(path, params = {}) {
  const pairs = Object.entries(params).flatMap(([name, value]) => [value].flat().map((each) => [name, each]));
  const query = String(new URLSearchParams(pairs.filter(([, value]) => value != null && value !== "")));
  return `#${path}${query && "?"}${query.replaceAll("%3D", "=")}`;
}

/** A new question, which Back undoes. The same question is asked again. */
export function go(path, params) {
  const hash = link(path, params);
  if (hash !== location.hash) history.pushState(null, "", hash);
  refresh();
}

/** Asks the view's question again. */
export function refresh() {
  turn += 1;
  redraw();
}

/** A change within the view, such as the chosen row, which Back passes over. */
export function amend(changes) {
  const { view, id, params } = read();
  history.replaceState(null, "", link([view, id].filter(Boolean).join("/"), { ...params, ...changes }));
  redraw();
}

/** `{view, id, params, turn}`. `turn` counts the questions that were asked. */
export function useRoute() {
  const [, setState] = useState();
  redraw = () => setState({});
  useLayoutEffect(() => addEventListener("popstate", () => redraw()), []);
  return read();
}
