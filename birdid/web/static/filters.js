// The filter that the views share. It lives in the address, and shows as chips that can be removed.

import { dialog, field, form, h, select } from "./dom.js";
import { moment } from "./format.js";
import { keyButton } from "./keys.js";
import { change } from "./router.js";
import { pickSpecies } from "./species-picker.js";
import { survey } from "./survey.js";

export const STATUSES = ["confirmed", "probable", "unchecked", "rejected"];

const CHIPS = {
  species: (name) => name,
  site: (name) => `Site: ${name}`,
  first_date: (date) => `From ${moment(date)}`,
  last_date: (date) => `To ${moment(date)}`,
  from_time: (time) => `After ${time}`,
  to_time: (time) => `Before ${time}`,
  status: (status) => `Only ${status}`,
  unexpected: (value) => (value === "true" ? "Only unexpected" : "Only expected"),
};

export const WHERE_AND_WHEN = ["site", "first_date", "last_date", "from_time", "to_time"];
export const EVERY_FILTER = Object.keys(CHIPS);

/** The parameters among `names` that are set. */
export function filterOf(params, names = EVERY_FILTER) {
  return Object.fromEntries(names.filter((name) => params[name]).map((name) => [name, params[name]]));
}

async function askFilter(params, names) {
  const input = (type, name) => h("input", { type, value: params[name] ?? "" });
  const controls = {
    site: ["Site", select([["", "All sites"], ...survey.sites.map((site) => [site, site])], params.site)],
    first_date: ["First date", input("date", "first_date")],
    last_date: ["Last date", input("date", "last_date")],
    from_time: ["From the time of day", input("time", "from_time")],
    to_time: ["To the time of day", input("time", "to_time")],
    status: ["Status", select([["", "Any"], ...STATUSES.map((status) => [status, status])], params.status)],
    unexpected: [
      "Range and season",
      select(
        [
          ["", "Any"],
          ["false", "Only expected"],
          ["true", "Only unexpected"],
        ],
        params.unexpected,
      ),
    ],
  };
  const asked = Object.entries(controls).filter(([name]) => names.includes(name));
  asked[0][1][1].autofocus = true;
  const values = await dialog("Filter", (close) =>
    form(
      () => close(Object.fromEntries(asked.map(([name, [, control]]) => [name, control.value]))),
      h(
        "div.filter-fields",
        asked.map(([, [caption, control]]) => field(caption, control)),
      ),
      names.includes("to_time") && h("p.note", "Times are local, and may run past midnight: 22:00 to 04:00."),
      h("div.actions", h("button.primary", "Apply")),
    ),
  );
  if (values) change({ ...values, page: "" });
}

async function askSpecies() {
  const species = await pickSpecies("Find a species");
  if (species) change({ species: species.scientific_name });
}

/** The bar and its keys. `names` are the filters that the view heeds, and `species` names the chosen one. */
export function filterBar(params, names, species = null) {
  const keys = [
    names.includes("species") && { key: "/", does: "Find a species", run: askSpecies },
    { key: "Q", does: "Filter", run: () => askFilter(params, names) },
  ].filter(Boolean);
  const chips = Object.entries(filterOf(params, names)).map(([name, value]) => {
    const text = (name === "species" && species?.name) || CHIPS[name](value);
    const attributes = { onclick: () => change({ [name]: "" }), "aria-label": `Remove the filter ${text}` };
    return h("button.chip", attributes, text, " ×");
  });
  return {
    keys,
    element: h(
      "div.filters",
      keys.map((key) => keyButton(key)),
      chips,
    ),
  };
}
