// Every verdict, label and rejection, the latest first. Any of them can be heard again, changed or withdrawn.

import { get } from "../api.js";
import { ClipPanel } from "../clip-panel.js";
import { emptyState, h, put } from "../dom.js";
import { filterBar, filterOf, WHERE_AND_WHEN } from "../filters.js";
import { counted, moment } from "../format.js";
import { keyButton } from "../keys.js";
import { fail } from "../messages.js";
import { note } from "../router.js";
import { changeLabel, entryText, verdictBadge, withdraw } from "../saving.js";

const FILTERS = ["species", ...WHERE_AND_WHEN];
const PAGE = 100;

function story(entry) {
  const about = (one) =>
    [one.reviewer, moment(one.given_at), one.call_type, one.comment].filter(Boolean).join(" · ");
  const earlier = entry.earlier.map((one) => [verdictBadge(one), ` ${about(one)} `]);
  return [
    h("p.note", verdictBadge(entry), ` ${about(entry)}`),
    earlier.length > 0 && h("p.note", "Before: ", earlier),
  ];
}

export default async function history(params, signal) {
  const filter = filterOf(params, FILTERS);
  let limit = PAGE;
  let answer = await get("history", { ...filter, limit, including: params.entry });
  const bar = filterBar(params, FILTERS, answer.species);
  const toolbar = h(
    "div.toolbar",
    h("h1", "History"),
    bar.element,
    h("p.standing", counted(answer.total, "entry", "entries")),
  );
  if (!answer.total) {
    return {
      title: "History",
      content: [toolbar, h("div.card", emptyState("No verdict has been given here yet"))],
      keys: bar.keys,
    };
  }

  let chosen = null;
  const list = h("ul.items");
  const more = h("button", { onclick: () => showMore() }, "Show more");
  const rejection = h("section.card", { hidden: true });
  const remove = {
    key: "Delete",
    does: "Withdraw",
    run: async () => !chosen.withdrawn && (await withdraw(chosen.id)) && reload(),
  };
  const steps = [
    { key: "J", does: "Older", run: () => step(1) },
    { key: "K", does: "Newer", run: () => step(-1) },
  ];
  const change = async (_, fields) => (await changeLabel(chosen.id, fields)) && reload();
  const panel = new ClipPanel(signal, change, [...steps, remove]);

  function row(entry) {
    const where = entry.clip ? entry.clip.recording.site : (entry.site ?? "everywhere");
    const text = h(
      "span",
      entry.species.name,
      h("small", [where, entry.reviewer].filter(Boolean).join(" · ")),
    );
    const attributes = { onclick: () => choose(entry), "aria-current": entry === chosen && "true" };
    return h("li", h("button", attributes, text, verdictBadge(entry)));
  }

  function choose(entry, plays = true) {
    chosen = entry;
    note({ entry: entry.first_id });
    put(list, answer.entries.map(row));
    more.hidden = answer.entries.length >= answer.total;
    requestAnimationFrame(
      () => (list.scrollTop = list.querySelector("[aria-current]").offsetTop - list.clientHeight / 2),
    );
    panel.element.hidden = !entry.clip;
    rejection.hidden = Boolean(entry.clip);
    if (entry.clip) return panel.show(entry.clip, { plays, more: story(entry) });
    panel.clear();
    put(
      rejection,
      h("h2", entryText(entry)),
      story(entry),
      h("div.actions", !entry.withdrawn && keyButton(remove)),
    );
  }

  const entryOf = (firstId) =>
    answer.entries.find((entry) => entry.first_id === firstId) ?? answer.entries[0];

  async function reload() {
    try {
      answer = await get("history", { ...filter, limit, including: chosen.first_id });
    } catch (error) {
      return fail(error.message);
    }
    if (!signal.aborted) choose(entryOf(chosen.first_id), false);
  }

  function showMore() {
    limit = answer.entries.length + PAGE;
    return reload();
  }

  async function step(by) {
    if (by > 0 && chosen === answer.entries.at(-1) && !more.hidden) await showMore();
    const next = answer.entries[answer.entries.indexOf(chosen) + by];
    if (next) choose(next);
  }

  if (!signal.aborted) choose(entryOf(Number(params.entry)), false);
  const aside = h(
    "aside",
    { "aria-label": "Entries" },
    h("section.card", h("h2", "The latest first"), list, more),
  );
  return {
    title: "History",
    content: [toolbar, h("div.stage", h("div", panel.element, rejection), aside)],
    keys: [...panel.keys, ...bar.keys],
    onUndo: reload,
  };
}
