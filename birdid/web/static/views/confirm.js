// Each site's best or earliest clip of each species, moving on at the first yes.

import { badge, emptyState, h, kbd, put } from "../dom.js";
import { EVERY_FILTER, filterBar, filterOf } from "../filters.js";
import { counted, number } from "../format.js";
import { Queue } from "../queue.js";
import { address, change, go, note } from "../router.js";
import { askToReject } from "../saving.js";

/** Links that choose between two values of a parameter, and a key that switches. The first is the default. */
function twoWays(params, name, key, options) {
  const chosen = params[name] === options[1][0] ? 1 : 0;
  const choose = (index) => change({ [name]: options[index][0], at_site: "", at_species: "" });
  const button = ([, text], index) =>
    h("button", { onclick: () => choose(index), "aria-pressed": String(index === chosen) }, text);
  return {
    value: options[chosen][0],
    element: h("div.segments", { title: `Key ${key}` }, options.map(button)),
    key: { key, does: options.map(([, text]) => text).join(", or "), run: () => choose(1 - chosen) },
  };
}

function describe({ cell }) {
  const judged = [cell.wrong && `${cell.wrong} wrong`, cell.unsure && `${cell.unsure} unsure`].filter(
    Boolean,
  );
  return h(
    "p.note",
    badge(cell.status),
    " ",
    [`${counted(cell.detections, "detection")} here`, ...judged].join(" · "),
  );
}

function progressOf({ left, total, position }) {
  const bar = h("progress", {
    max: total || 1,
    value: left === null ? position : total - left,
    "aria-label": "Progress",
  });
  return [
    bar,
    left === null ? `${number(position)} of ${number(total)}` : `${number(left)} of ${number(total)} left`,
  ];
}

export default async function confirm(params, signal) {
  const per = twoWays(params, "per", "D", [
    ["site", "Each site"],
    ["day", "Each site and day"],
  ]);
  const order = twoWays(params, "order", "A", [
    ["best", "Best first"],
    ["earliest", "Earliest first"],
  ]);
  // The queue begins at the cell on show, and wraps round. So a reload goes on where it was.
  const body = {
    ...filterOf(params),
    per: per.value,
    order: order.value,
    ...filterOf(params, ["at_site", "at_species"]),
  };
  const progress = h("div.progress");
  let species = null;

  function onShow(clip) {
    const at = { at_site: clip.recording.site, at_species: clip.species.scientific_name };
    Object.assign(body, at);
    note(at);
  }

  async function reject() {
    const { clip } = queue;
    if (clip && (await askToReject(clip.species, clip.recording.site))) queue.reload();
  }

  const queue = new Queue(signal, {
    source: "confirm",
    body,
    closesGroup: true,
    describe,
    onShow,
    keys: [
      { key: "X", does: "Reject", run: reject },
      { key: "J", does: "Next species", run: () => queue.reload({ step: 1 }) },
      { key: "K", does: "Previous species", run: () => queue.reload({ step: -1 }), hasButton: false },
    ],
    onAnswer(answer) {
      species = answer.species;
      put(progress, progressOf(answer));
    },
    whenEmpty: () =>
      emptyState(
        "Nothing is left to confirm here",
        h("a.button.primary", { href: address("overview") }, "Back to the overview ", kbd("Enter")),
      ),
  });
  await queue.start();
  const bar = filterBar(params, EVERY_FILTER, species);
  const leave = {
    key: "Enter",
    does: "Back to the overview, when none is left",
    run: () => queue.clip || go("overview"),
  };
  return {
    title: "Confirm",
    content: [
      h("div.toolbar", h("h1", "Confirm"), per.element, order.element, bar.element, progress),
      queue.element,
    ],
    keys: [...queue.keys, per.key, order.key, ...bar.keys, leave],
    onUndo: queue.onUndo,
  };
}
