// Browsing the stored winners.

import { ask, useAnswer } from "../api.js";
import { Forget } from "../forget.js";
import { Form, TextField, useForm } from "../form.js";
import { AnswerCard, EvidenceKey, timedOn } from "../instance.js";
import { amend, go, link } from "../route.js";
import { figure, html, ratio } from "../ui.js";
import { Answered, Badge, Pager, Split, Table } from "../widgets.js";
import { lookUp, Matches } from "./lookup.js";

/** A winner's name in a URL: a hash of its environment, then its problem. */
function keyOf({ problem, environment }) {
  const hash = [...JSON.stringify(environment)].reduce((hash, letter) => (hash * 31 + letter.charCodeAt()) >>> 0, 0);
  return `${hash.toString(36)} ${problem.text}`;
}

/** Where no stored problem has the words, the words may be a problem in another spelling, or an untuned one. */
async function search(query, arch) {
  const page = await ask("GET", "v1/winners", query).catch((error) => ({ error }));
  if (page.winners?.length || page.next) return page;
  const matches = query.search && (await lookUp(query.search, { arch }).catch(() => null));
  if (matches?.answers.length) return { matches };
  if (page.error) throw page.error;
  return page;
}

export function WinnersView({ params, turn }) {
  const form = useForm("winners", params);
  const { arch, before } = params;
  const query = { search: form.asked.search, arch: form.asked.only ? arch : null, before, limit: 25 };
  const answer = useAnswer(() => search(query, arch), [query, arch, turn]);
  function draw({ winners, next, matches }) {
    if (matches) return html`<${Matches} ...${matches} params=${params} />`;
    if (winners.length || next) return html`<${Winners} winners=${winners} next=${next} params=${params} />`;
    if (query.search || query.arch || before) return html`<p class="hint">No winner matches.</p>`;
    return html`<p class="hint">No winners yet. <a href=${link("tune", { arch })}>Tune a problem</a>.</p>`;
  }
  return html`
    <${Form} onSubmit=${form.submit}>
      <div class="row">
        <${TextField} form=${form} name="search" label="Problem contains" placeholder="Words such as fp16 K=64, or a whole problem" />
        <label class="inline">
          <input type="checkbox" checked=${Boolean(form.draft.only)} onChange=${({ target }) => form.submit({ only: target.checked ? 1 : null })} />
          Only this target
        </label>
        <button class="primary">Search</button>
      </div>
    <//>
    <${Answered} answer=${answer} waiting="Searching…">${draw}<//>`;
}

function Winners({ winners, next, params }) {
  const isChosen = (each) => keyOf(each) === params.chosen;
  // Newer winners may have pushed the one that a link names off this page.
  const missing = params.chosen && !winners.some(isChosen) && params.chosen.replace(/^\S* /, "");
  const older = useAnswer(async () => missing && ask("GET", "v1/winners", { search: missing, limit: 200 }), missing);
  const chosen = params.chosen ? [...winners, ...(older.value?.winners ?? [])].find(isChosen) : winners[0];
  const columns = {
    problem: (each) => html`<code>${each.problem.text}</code>`,
    target: (each) => each.arch,
    ms: ({ best }) => best.time_ms ? html`${figure(best.time_ms)}<small>${timedOn(best.device, best.verified_on)}</small>` : "not timed",
    gain: (each) => ratio(each.speedup),
    evidence: (each) => html`<${Badge} word=${each.best.evidence} /> ${each.stale && html`<${Badge} word="stale" />`}`,
  };
  const detail = chosen
    ? html`<${AnswerCard} answer=${chosen} format=${params.format}><${Forget} key=${keyOf(chosen)} answer=${chosen} /><//>`
    : !older.isWaiting && html`<p class="hint">That winner is no longer stored.</p>`;
  return html`
    <${Split} detail=${detail}>
      <div class="card">
        <${Table} columns=${columns} items=${winners} wide=${["problem"]} keyOf=${keyOf} chosen=${chosen} onChoose=${(each) => amend({ chosen: keyOf(each) })} />
        <${Pager} before=${params.before} next=${next} onTurn=${(before) => go("winners", { ...params, before, chosen: null })} />
      </div>
      <${EvidenceKey} />
    <//>`;
}
