// Browsing the stored winners.

import { ask, badge, el, figure, note, pager, ratio, show, table, target } from "./dom.js";
import { answerCard } from "./instance.js";

export function winnersTab(section, model) {
  const form = section.querySelector("form");

  const load = (before) =>
    show(section.querySelector(".output"), async () => {
      const { search, only } = form.elements;
      const asked = { search: search.value, arch: only.checked ? target() : null, before, limit: 25 };
      const { winners, next } = await ask("GET", "v1/winners", asked);
      if (!winners.length && !next) {
        const isFiltered = asked.search || asked.arch;
        return el("div.card", {}, note(isFiltered ? "No winner matches." : "No winners yet. Tune a problem under Solve."));
      }
      const detail = el("div", {}, winners[0] && answerCard(model, winners[0]));
      const row = (each) => ({
        cells: [
          el("code", {}, each.problem.text),
          each.arch,
          el("span", {}, each.best.device ?? "not timed"),
          figure(each.best.time_ms),
          ratio(each.speedup),
          [badge(each.best.evidence), " ", each.stale && badge("stale")],
        ],
        choose: () => detail.replaceChildren(answerCard(model, each)),
        current: each === winners[0],
      });
      return el("div.split", {},
        el("div.card", {},
          table(["problem", "target", "timed on", "ms", "gain", "evidence"], winners.map(row)),
          pager(before, next, load)),
        detail);
    });

  form.onsubmit = (event) => {
    event.preventDefault();
    load();
  };
  return () => load();
}
