// Learning from the labels: its effect by species, and a queue of the clips that would teach most.

import { get } from "../api.js";
import { badge, emptyState, h, put, speciesName, table } from "../dom.js";
import { filterBar, filterOf, WHERE_AND_WHEN } from "../filters.js";
import { counted, number } from "../format.js";
import { keyButton } from "../keys.js";
import { Queue } from "../queue.js";
import { lackingEmbeddings, runJob, viewWithoutEmbeddings } from "../rescoring.js";
import { address, go } from "../router.js";
import { pickSpecies } from "../species-picker.js";

const HEADINGS = ["Species", "#Right", "#Wrong", "#Right ones found", "#False alarms", "Outcome"];
const LEAD =
  "birdid fits your labels, corrects the species that gain, adds new ones, and rescores the survey.";
const LEGEND =
  "Before → after, on labels that were held out of the fit. Open a species to be asked what would teach most.";

async function askSpecies() {
  const species = await pickSpecies("Teach a species", { anySpecies: true });
  if (species) go("learn", { species: species.scientific_name });
}

const findKey = { key: "/", does: "Teach a species", run: askSpecies };

function outcome(effect) {
  if (!effect) return badge("plain", "not learned yet");
  const untested = !effect.after && h("span.note", " too few labels to test");
  if (effect.applied) return [badge("good", effect.new ? "learned, new" : "learned"), untested];
  return [badge("plain", "left alone"), h("small", effect.reason)];
}

function row({ species, right, wrong, effect }) {
  const link = h("a", { href: address("learn", { species: species.scientific_name }) }, speciesName(species));
  const change = (name, of) =>
    effect?.after?.[of] > 0 && `${effect.before?.[name] ?? 0} → ${effect.after[name]}`;
  return [
    link,
    number(right),
    number(wrong),
    change("found", "right"),
    change("false_alarms", "wrong"),
    outcome(effect),
  ];
}

function learnedText({ applied }) {
  if (!applied) return "No species would gain, so the scores are the model's own.";
  return `Learned ${counted(applied, "species", "species")}, and rescored the survey.`;
}

async function summary() {
  const { rows, is_learned, notes } = await get("learning");
  const actions = h("div.actions");
  const forgotten = () => "The scores are the model's own again. The labels are kept.";
  const learn = {
    key: "L",
    does: "Learn from the labels",
    run: () => runJob(actions, "learning/learn", "Learning and rescoring…", learnedText),
  };
  const forget = {
    key: "X",
    does: "Take learning back",
    run: () => runJob(actions, "learning/forget", "Taking it back…", forgotten),
  };
  put(actions, keyButton(findKey), is_learned && keyButton(forget), keyButton(learn, ".primary"));
  const none = emptyState(
    "There are no labels yet",
    h("p", "Give some verdicts, or label a sound while browsing."),
  );
  return {
    title: "Learn",
    content: [
      h("header.view-heading", h("div", h("h1", "Learn from your labels"), h("p.note", LEAD)), actions),
      lackingEmbeddings(),
      notes.map((text) => h("p.caveat", text)),
      rows.length
        ? [table("Species with labels", HEADINGS, rows.map(row)), h("p.note", LEGEND)]
        : h("div.card", none),
    ],
    keys: [learn, ...(is_learned ? [forget] : []), findKey],
  };
}

async function speciesQueue(params, signal) {
  const standing = h("p.standing");
  const queue = new Queue(signal, {
    source: "learn",
    body: filterOf(params, ["species", ...WHERE_AND_WHEN]),
    describe: () => h("p.note", "Chosen for what it would teach. It may lie far under the threshold."),
    onAnswer: ({ right, wrong }) => put(standing, `${right} right, ${wrong} wrong so far`),
    whenEmpty: () => emptyState("Nothing is left to ask about"),
  });
  await queue.start();
  const bar = filterBar(params, WHERE_AND_WHEN);
  const back = { key: "L", does: "Go on to learn", run: () => go("learn") };
  return {
    title: "Teach",
    content: [
      h("div.toolbar", h("h1", "Teach"), keyButton(findKey), bar.element, standing, keyButton(back)),
      queue.element,
    ],
    keys: [...queue.keys, back, findKey, ...bar.keys],
    onUndo: queue.onUndo,
  };
}

export default (params, signal) =>
  viewWithoutEmbeddings("Learn") ?? (params.species ? speciesQueue(params, signal) : summary());
