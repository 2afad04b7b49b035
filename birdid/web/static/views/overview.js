// Species by site, with each cell's status and what is left to do.

import { get } from "../api.js";
import { emptyState, h, kbd, speciesName } from "../dom.js";
import { EVERY_FILTER, filterBar, filterOf, STATUSES } from "../filters.js";
import { counted, moment, number } from "../format.js";
import { address, go } from "../router.js";
import { loadSurvey, survey } from "../survey.js";

const SIGNS = { confirmed: "✓", probable: "≈", unchecked: "?", rejected: "✕" };
const MEANINGS = {
  confirmed: "A person heard it there",
  probable: "Over a supported threshold",
  unchecked: "Only the model says so",
  rejected: "Judged wrong; counts nowhere",
};
const ARROWS = { ArrowDown: [1, 0], ArrowUp: [-1, 0], ArrowRight: [0, 1], ArrowLeft: [0, -1] };
const CELLS_AT_ONCE = 600; // More rows are added as the table is scrolled.

function tiles(counts, params) {
  const tile = (status) => {
    const isChosen = params.status === status;
    const href = address("overview", { ...params, status: isChosen ? "" : status });
    return h(
      `a.tile.${status}`,
      { href, "aria-current": isChosen && "true" },
      h("b", number(counts[status] ?? 0)),
      h(
        "span",
        h("span", { "aria-hidden": "true" }, SIGNS[status]),
        ` ${status}`,
        h("small", MEANINGS[status]),
      ),
    );
  };
  return h("nav.tiles", { "aria-label": "Species at sites, by status" }, STATUSES.map(tile));
}

function cellLink({ site, status, detections, unexpected, is_open }, species, filter) {
  const href = address(is_open ? "confirm" : "species", {
    ...filter,
    status: "",
    species: species.scientific_name,
    site,
  });
  const label = `${species.name} at ${site}: ${status}, ${counted(detections, "detection")}${unexpected ? ", unexpected" : ""}`;
  const attributes = { href, tabindex: -1, "aria-label": label, title: label };
  const classes = `a.cell.${status}${unexpected ? ".unexpected" : ""}`;
  return h(classes, attributes, h("span", SIGNS[status]), detections > 0 && number(detections));
}

function speciesRow({ species, cells, unexpected }, sites, filter) {
  const bySite = new Map(cells.map((cell) => [cell.site, cell]));
  const href = address("species", { ...filter, status: "", species: species.scientific_name });
  const confirmed = cells.filter(({ status }) => status === "confirmed").length;
  const summary = confirmed
    ? `Confirmed at ${confirmed} of ${counted(sites.length, "site")}`
    : unexpected && "Unexpected";
  return h(
    unexpected ? "tr.out-of-range" : "tr",
    h("th", { scope: "row" }, h("a", { href, tabindex: -1 }, speciesName(species))),
    sites.map(({ site }) => h("td", bySite.has(site) && cellLink(bySite.get(site), species, filter))),
    h("td.summary", summary),
  );
}

function siteHeading({ site, left }, filter) {
  const attributes = {
    href: address(left ? "confirm" : "overview", { ...filter, site }),
    tabindex: -1,
    title: site,
  };
  return h(
    "th",
    { scope: "col" },
    h("a", attributes, h("span", site), h("small", left ? `${left} left` : "done")),
  );
}

/** The link that an arrow key leads to from `link`, passing over empty cells. */
function neighbour(link, [down, across]) {
  const cell = link.closest("th, td");
  const { rows } = cell.closest("table");
  for (let steps = 1; ; steps++) {
    const next = rows[cell.parentElement.rowIndex + down * steps]?.cells[cell.cellIndex + across * steps];
    if (!next || next.firstElementChild) return next?.firstElementChild;
  }
}

function matrix({ sites, rows }, filter, signal) {
  const body = h("tbody");
  const end = h("div.matrix-end");
  const corner = h("th", { scope: "col" }, counted(rows.length, "species", "species"));
  const head = h(
    "thead",
    h(
      "tr",
      corner,
      sites.map((site) => siteHeading(site, filter)),
      h("td"),
    ),
  );
  const element = h("div.matrix.card", h("table", { "aria-label": "Species by site" }, head, body), end);

  const addRows = () => {
    const count = Math.max(Math.ceil(CELLS_AT_ONCE / sites.length), 30);
    body.append(
      ...rows.slice(body.rows.length, body.rows.length + count).map((row) => speciesRow(row, sites, filter)),
    );
  };
  const options = { root: element, rootMargin: "300px" };
  const nearEnd = new IntersectionObserver((seen) => seen.at(-1).isIntersecting && addRows(), options);
  addRows();
  nearEnd.observe(end);
  signal.addEventListener("abort", () => nearEnd.disconnect());

  // The table is one stop for the Tab key, and the arrows move within it.
  let stop = body.querySelector("a");
  stop.tabIndex = 0;
  element.addEventListener("keydown", (event) => {
    if (!ARROWS[event.key] || event.altKey || !event.target.matches("a")) return;
    event.preventDefault();
    event.stopPropagation();
    const next = neighbour(event.target, ARROWS[event.key]);
    if (!next) return;
    stop.tabIndex = -1;
    stop = next;
    stop.tabIndex = 0;
    stop.focus();
  });
  return { element, enter: () => stop.focus() };
}

function nothingFound(isFiltered) {
  if (isFiltered)
    return emptyState(
      "Nothing matches this filter",
      h("a", { href: address("overview") }, "Show everything"),
    );
  return emptyState(
    "Nothing to review",
    h("p", "No detection reaches the threshold. ", h("code", "birdid report"), " explains why."),
    h(
      "p",
      "You can still ",
      h("a", { href: address("recordings") }, "browse the recordings"),
      " and label what you hear.",
    ),
  );
}

function nextStep(left, filter) {
  if (left)
    return h(
      "a.button.primary",
      { href: address("confirm", filter) },
      `Confirm the ${number(left)} left `,
      kbd("Enter"),
    );
  return h("p.note", "Nothing is left to confirm. For the list, run ", h("code", survey.export_command));
}

export default async function overview(params, signal) {
  const filter = filterOf(params);
  const [answer] = await Promise.all([get("overview", filter), loadSurvey()]);
  const bar = filterBar(params, EVERY_FILTER, answer.species);
  const table = answer.rows.length ? matrix(answer, filter, signal) : null;
  const dates = survey.first_date && `${moment(survey.first_date)} to ${moment(survey.last_date)}`;
  const facts = [
    counted(survey.sites.length, "site"),
    counted(survey.recordings, "recording"),
    dates,
    survey.model,
  ];
  const heading = h("div", h("h1", "Species by site"), h("p.note", facts.filter(Boolean).join(" · ")));
  const legend = h(
    "p.note",
    "Numbers are detections. ",
    h("span.unexpected-sign"),
    " Unexpected there or then.",
  );
  return {
    title: "Overview",
    content: [
      h("header.view-heading", heading, table && nextStep(answer.left, filter)),
      survey.caveats.map((text) => h("p.caveat", text)),
      tiles(answer.counts, params),
      h("div.toolbar", bar.element, table && legend),
      table?.element ?? h("div.card", nothingFound(Object.keys(filter).length > 0)),
    ],
    keys: [
      { key: "Enter", does: "Confirm what is left", run: () => go("confirm", filter) },
      { key: "↓", does: "Into the table, where the arrows move and Enter opens", run: () => table?.enter() },
      ...bar.keys,
    ],
  };
}
