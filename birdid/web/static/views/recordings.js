// The list of recordings, from which one is opened to browse.

import { get } from "../api.js";
import { emptyState, form, h, table } from "../dom.js";
import { filterBar, filterOf, WHERE_AND_WHEN } from "../filters.js";
import { counted, moment, number, offset } from "../format.js";
import { address, change } from "../router.js";

const FILTERS = ["species", ...WHERE_AND_WHEN];
const HEADINGS = ["Recording", "Site", "Start", "#Length", "#Detections", "#Labels"];

export default async function recordings(params) {
  const answer = await get("recordings", filterOf(params, [...FILTERS, "text", "page"]));
  const { page, pages, total } = answer;
  const bar = filterBar(params, FILTERS, answer.species);
  const hint = "Part of a file's name";
  const name = h("input", {
    type: "search",
    value: params.text ?? "",
    placeholder: hint,
    "aria-label": hint,
  });

  function row({ recording, detections, labels }) {
    const link = h(
      "a",
      { href: address("browse", { recording: recording.id, species: params.species }) },
      recording.name,
    );
    return [
      link,
      recording.site,
      moment(recording.start),
      offset(recording.duration_s),
      number(detections),
      labels || "",
    ];
  }

  const pageLink = (to, text) =>
    to >= 0 && to < pages && h("a.button", { href: address("recordings", { ...params, page: to }) }, text);
  const turning = [
    pageLink(page - 1, "Previous"),
    `Page ${page + 1} of ${pages}`,
    pageLink(page + 1, "Next"),
  ];
  return {
    title: "Recordings",
    content: [
      h("header.view-heading", h("div", h("h1", "Recordings"), h("p.note", counted(total, "recording")))),
      h(
        "div.toolbar",
        form(() => change({ text: name.value, page: "" }), name),
        bar.element,
      ),
      total
        ? table("Recordings", HEADINGS, answer.rows.map(row))
        : h("div.card", emptyState("No recording matches")),
      pages > 1 && h("nav.actions.centred", { "aria-label": "Pages" }, turning),
    ],
    keys: [{ key: "N", does: "Find a file by its name", run: () => name.focus() }, ...bar.keys],
  };
}
