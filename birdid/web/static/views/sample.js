// Random samples, from which thresholds and precision are fitted: a summary, then one species' queue.

import { get, post } from "../api.js";
import {
  calibrationPlot,
  calibrationWords,
  precisionText,
  stateBadge,
  thresholdText,
} from "../calibration.js";
import { emptyState, h, put, speciesName, table } from "../dom.js";
import { counted, number, share } from "../format.js";
import { keyButton } from "../keys.js";
import { fail, tell } from "../messages.js";
import { Queue } from "../queue.js";
import { address, go, refresh } from "../router.js";
import { pickSpecies } from "../species-picker.js";

const HEADINGS = [
  "Species",
  "#Detections",
  "#Sampled right",
  "#Sampled wrong",
  "State",
  "Threshold",
  "#Precision",
  "#Keeps",
];

const open = (species) => species && go("sample", { species: species.scientific_name });
const findKey = {
  key: "/",
  does: "Find a species",
  run: async () => open(await pickSpecies("Sample a species")),
};

async function applyThresholds() {
  try {
    const { fitted } = await post("thresholds");
    tell(
      `Saved ${counted(fitted, "fitted threshold")} in thresholds.csv. The report and the exports now use them.`,
    );
    refresh();
  } catch (error) {
    fail(error.message);
  }
}

function summaryRow({ species, detections, calibration }) {
  const name = h(
    "a",
    { href: address("sample", { species: species.scientific_name }) },
    speciesName(species),
  );
  const isUntouched =
    !calibration ||
    (calibration.origin === "default" && !calibration.rejected && !(calibration.right + calibration.wrong));
  if (isUntouched) return [name, number(detections), "", "", stateBadge({ right: 0, wrong: 0 }), "", "", ""];
  const { right, wrong, keeps } = calibration;
  const threshold = [thresholdText(calibration), precisionText(calibration), number(keeps)];
  return [name, ...[detections, right, wrong].map(number), stateBadge(calibration), ...threshold];
}

async function summary() {
  const { rows, precision } = await get("samples");
  const next = rows.find(({ calibration }) => !calibration?.enough);
  const start = { key: "Enter", does: "Sample the next species", run: () => open(next?.species) };
  const apply = { key: "T", does: "Use the fitted thresholds", run: applyThresholds };
  const lead = `A random sample of a species' detections gives the threshold from which ${share(precision)} are right.`;
  return {
    title: "Sample",
    content: [
      h(
        "header.view-heading",
        h("div", h("h1", "Sample for thresholds"), h("p.note", lead)),
        h("div.actions", keyButton(findKey), keyButton(apply), next && keyButton(start, ".primary")),
      ),
      rows.length
        ? table("Species", HEADINGS, rows.map(summaryRow))
        : h("div.card", emptyState("There is nothing to sample")),
    ],
    keys: [start, apply, findKey],
  };
}

async function stepSpecies(name, by) {
  try {
    const { rows } = await get("samples");
    open(
      rows.at((rows.findIndex(({ species }) => species.scientific_name === name) + by) % rows.length)
        ?.species,
    );
  } catch (error) {
    fail(error.message);
  }
}

async function speciesQueue(name, signal) {
  const aside = h("section.card");
  const standing = h("p.standing", { role: "status" });
  const queue = new Queue(signal, {
    source: "sample",
    body: { species: name },
    aside,
    describe: () => h("p.note", "Drawn at random. Its score is shown after your verdict."),
    keys: [
      { key: "J", does: "Next species", run: () => stepSpecies(name, 1) },
      { key: "K", does: "Previous species", run: () => stepSpecies(name, -1), hasButton: false },
    ],
    onAnswer({ calibration }) {
      put(aside, h("h2", "Calibration"), calibrationPlot(calibration), calibrationWords(calibration));
      put(standing, calibration.enough && h("b.enough", "Enough checked. Press J for the next species."));
    },
    whenEmpty: ({ species }) =>
      emptyState(`No clip of ${species.name} is left`, h("p", "Press J for the next species.")),
  });
  await queue.start();
  const back = h("a", { href: address("sample") }, "All species");
  return {
    title: "Sample",
    content: [h("div.toolbar", h("h1", "Sample"), keyButton(findKey), back, standing), queue.element],
    keys: [...queue.keys, findKey],
    onUndo: queue.onUndo,
  };
}

export default (params, signal) => (params.species ? speciesQueue(params.species, signal) : summary());
