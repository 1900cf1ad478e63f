// Preact, with htm's templates in place of JSX. A value in a template is always text, never markup.

import { createContext, h } from "./vendor/preact.js";
import { useContext } from "./vendor/hooks.js";
import htm from "./vendor/htm.js";

export { render } from "./vendor/preact.js";
export { useEffect, useErrorBoundary, useLayoutEffect, useMemo, useRef, useState } from "./vendor/hooks.js";
export const html = htm.bind(h);

/** The answer of /v1/model. Every op, family, type, target, format and option comes from there. */
export const Model = createContext();
export const useModel = () => useContext(Model);

export const figure = (number) => (number == null ? "–" : String(Number(number.toPrecision(4))));
export const ratio = (number) => (number ? `${number.toFixed(2)}×` : "–");
export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
export const sum = (items, value) => items.reduce((total, each) => total + value(each), 0);
export const written = (value) => (Array.isArray(value) ? `S<${value}>` : String(value));
