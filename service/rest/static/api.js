// Asking the server.

import { useEffect, useState } from "./ui.js";

const PATIENCE_MS = 15_000; // for a request that does not wait for the solver

async function send(method, path, values = {}, file) {
  const given = Object.entries(values).filter(([, value]) => value != null && value !== "");
  // Not relative: a browser refuses that on a page which was opened with a password in its URL.
  const url = new URL(path, location.origin + location.pathname);
  const options = { method, body: file, signal: method === "POST" ? null : AbortSignal.timeout(PATIENCE_MS) };
  if (method === "POST" && !file) {
    options.headers = { "Content-Type": "application/json" };
    options.body = JSON.stringify(Object.fromEntries(given));
  } else {
    url.search = new URLSearchParams(given);
  }
  const response = await fetch(url, options).catch(() => {
    throw new Error("the server does not answer");
  });
  if (response.ok) return response;
  const { detail, ...more } = await response.json().catch(() => ({}));
  throw Object.assign(new Error(detail ?? `the server answered ${response.status}`), more, { status: response.status });
}

/** Empty values are left out. With a `file` as the body, the values go in the query. A refusal is thrown. */
export const ask = async (...request) => (await send(...request)).json();

/** For a request with a `format`. `blob` has the bytes as they came, with any byte order mark. */
export async function askText(...request) {
  const response = await send(...request);
  const blob = await response.blob();
  return { blob, text: await blob.text(), warning: response.headers.get("Cktune-Warning") };
}

/**
 * `{value, error, isWaiting, last}` of `load()`, which runs whenever `question` changes. `last` is the
 * latest value of any question. While `isLive(value)` holds, `load` runs again each second.
 */
export function useAnswer(load, question, isLive = () => false) {
  const key = JSON.stringify(question);
  const [state, setState] = useState({});
  useEffect(() => {
    let isCurrent = true, timer, value;
    async function run() {
      let error;
      try {
        if (!(value && document.hidden)) value = await load();
      } catch (thrown) {
        error = thrown;
      }
      if (!isCurrent) return;
      setState({ key, value, error });
      if (!(error?.status < 500) && isLive(value)) timer = setTimeout(run, 1000);
    }
    run();
    return () => ((isCurrent = false), clearTimeout(timer));
  }, [key]);
  return { ...(state.key === key ? state : { isWaiting: true }), last: state.value };
}

/** `{run, error, isBusy}`, for a button. A press while `action` runs is ignored. */
export function useAction(action) {
  const [state, setState] = useState({});
  async function run(...values) {
    if (state.isBusy) return;
    setState({ isBusy: true });
    setState(await action(...values).then(() => ({}), (error) => ({ error })));
  }
  return { ...state, run };
}
