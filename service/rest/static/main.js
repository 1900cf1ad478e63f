// Everything that the page offers comes from /v1/model, so it knows no family by name.

import { checkTab } from "./check.js";
import { ask, show } from "./dom.js";
import { jobsTab } from "./jobs.js";
import { solveTab } from "./solve.js";
import { winnersTab } from "./winners.js";

const TABS = { solve: solveTab, check: checkTab, winners: winnersTab, jobs: jobsTab };

show(document.querySelector("#start-error"), async () => {
  const model = await ask("GET", "v1/model");
  const arch = document.querySelector("#arch");
  arch.append(...model.targets.map(({ name, products }) => new Option(`${name} · ${products[0]}`, name)));
  arch.value = localStorage.arch;
  if (!arch.value) arch.value = "gfx1030";
  arch.onchange = () => (localStorage.arch = arch.value);

  // Each tab sets itself up, and returns what to do when it is entered.
  const enter = new Map(Object.entries(TABS).map(([id, setUp]) => [id, setUp(document.getElementById(id), model)]));
  window.onhashchange = () => {
    const [named, argument] = location.hash.slice(1).split("/");
    const tab = enter.has(named) ? named : "solve";
    for (const section of document.querySelectorAll("section")) section.hidden = section.id !== tab;
    for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === `#${tab}` ? "page" : null;
    enter.get(tab)(argument);
    scrollTo(0, 0);
  };
  window.onhashchange();
  return [];
});
