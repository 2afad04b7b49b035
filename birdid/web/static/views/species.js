// One species: how it stands at each site, and the clips that confirm it.

import { get } from "../api.js";
import { thumbnail } from "../clip-panel.js";
import { badge, h, speciesName, table } from "../dom.js";
import { filterBar, filterOf, WHERE_AND_WHEN } from "../filters.js";
import { moment, number, score } from "../format.js";
import { keyButton } from "../keys.js";
import { address, go, refresh } from "../router.js";
import { askToReject, entryText, withdraw } from "../saving.js";

const FILTERS = ["unexpected", ...WHERE_AND_WHEN];
const HEADINGS = [
  "Site",
  "Status",
  "#Detections",
  "#Right",
  "#Wrong",
  "#Best score",
  "First",
  "Last",
  "Next",
];

function rejection(entry) {
  const takeBack = h("button", { onclick: async () => (await withdraw(entry.id)) && refresh() }, "Take back");
  return h(
    "p.caveat",
    [entryText(entry), entry.reviewer, entry.comment].filter(Boolean).join(" · "),
    " ",
    takeBack,
  );
}

export default async function speciesView(params) {
  const filter = filterOf(params, ["species", ...FILTERS]);
  const { species, cells, rejections, confirmed } = await get("standing", filter);
  const bar = filterBar(params, FILTERS);
  const reject = async (site) => (await askToReject(species, site)) && refresh();

  function row(cell) {
    const link = (view, text) => h("a", { href: address(view, { ...filter, site: cell.site }) }, text);
    const actions = [
      cell.is_open && link("confirm", "Confirm"),
      link("recordings", "Recordings"),
      cell.right + cell.wrong + cell.unsure > 0 && link("history", "Verdicts"),
      cell.status !== "rejected" && h("button.quiet", { onclick: () => reject(cell.site) }, "Reject"),
    ];
    return [
      cell.site,
      [badge(cell.status), cell.unexpected && [" ", badge("warn", "unexpected")]],
      ...[cell.detections, cell.right, cell.wrong].map(number),
      cell.best_confidence ? score(cell.best_confidence) : "",
      moment(cell.first),
      moment(cell.last),
      h("div.row-actions", actions),
    ];
  }

  const keys = [
    { key: "C", does: "Confirm", run: () => go("confirm", filter) },
    { key: "S", does: "Sample", run: () => go("sample", { species: filter.species }) },
    { key: "L", does: "Teach", run: () => go("learn", { species: filter.species }) },
    { key: "X", does: "Reject", run: () => reject(filter.site) },
  ];
  return {
    title: species.name,
    content: [
      h(
        "header.view-heading",
        h("h1", speciesName(species)),
        h(
          "div.actions",
          keys.map((key) => keyButton(key)),
        ),
      ),
      h("div.toolbar", bar.element),
      rejections.map(rejection),
      cells.length
        ? table("Sites", HEADINGS, cells.map(row))
        : h("p.card", "It has no detection or label here."),
      confirmed.length > 0 &&
        h("section.card", h("h2", "Confirmed clips"), h("div.thumbnails", confirmed.map(thumbnail))),
    ],
    keys: [...keys, ...bar.keys],
  };
}
