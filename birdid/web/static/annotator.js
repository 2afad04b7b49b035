// A recording's detections and labels on its spectrogram, and choosing, judging and drawing them.

import { get } from "./api.js";
import { askNote, findSimilar, verdictButtons, verdictKeys } from "./clip-panel.js";
import { h, put, speciesName } from "./dom.js";
import { offset, score } from "./format.js";
import { keyButton } from "./keys.js";
import { topHz } from "./listening.js";
import { fail, tell } from "./messages.js";
import { changeLabel, saveLabel, verdictBadge, verdictKind, verdictText, withdraw } from "./saving.js";
import { pickSpecies } from "./species-picker.js";
import { Timeline } from "./timeline.js";

const LANES = 4;
const LANE_EM = 2.2;
const MOST_LISTED = 60;
const HINT =
  "Click to play from there. Drag around a sound to label it. Scroll to move, and Ctrl+scroll to zoom.";

const isDrawn = (item) => item.label?.picked === "drawn";
const spanText = ({ start_s, end_s }) => `${offset(start_s, 2)} to ${offset(end_s, 2)}`;
const joined = (...parts) => parts.filter(Boolean).join(" · ");

/** Gives each the first of the lanes at the top of the spectrogram that is free. */
function assignLanes(items) {
  const ends = [];
  for (const item of items) {
    const free = ends.findIndex((end) => end <= item.start_s + 0.001);
    item.lane = free < 0 ? ends.length : free;
    ends[item.lane] = item.end_s;
  }
}

export class Annotator {
  /** In order of time. Each is a clip, with the `label` that it has, if any. */
  items = [];
  chosen = null;
  /** What is in view, as a list. */
  list = h("div");
  /** What can be done with the chosen item or the selection. */
  actions = h("div.chosen");

  #viewer;
  #asked;
  #recentSpecies = [];
  #verdicts = verdictKeys(
    (fields) => this.#judge(fields),
    () => [],
    () => this.#hasChosen(),
  );
  #label = { key: "L", does: "Label the selection", run: () => this.#labelSelection() };
  #find = { key: "F", does: "Find more like this", run: () => this.#findMore() };
  #note = { key: "M", does: "Call type and comment", run: () => this.#changeNote() };
  #remove = { key: "Delete", does: "Withdraw the label", run: () => this.#withdraw() };

  keys = [
    { key: "J", does: "Next or previous detection or label", run: () => this.#step(1) },
    { key: "K", does: "Next or previous detection or label", run: () => this.#step(-1) },
    ...[this.#label, this.#find, ...this.#verdicts, this.#note, this.#remove],
  ];

  /** `asked` names the recording, and which of its scores to show. */
  constructor(viewer, asked) {
    this.#viewer = viewer;
    this.#asked = asked;
    this.timeline = new Timeline(viewer);
    viewer.element.addEventListener("view", () => this.#drawItems());
    viewer.element.addEventListener("select", () => this.#choose(null));
  }

  /** Resolves to the server's answer. */
  async load() {
    const answer = await get("recording", this.#asked);
    const { recording } = answer;
    this.items = answer.items.map((item) => ({ ...item, species: answer.names[item.species], recording }));
    assignLanes(this.items.filter((item) => !isDrawn(item)));
    return answer;
  }

  draw() {
    this.timeline.show(
      this.items.filter((item) => !isDrawn(item)),
      this.items.filter((item) => item.label),
    );
    this.#drawItems();
    this.#drawActions();
  }

  /** Afterwards the chosen item is the one at the same place as `like`. */
  async reload(like = this.chosen) {
    await this.load().catch((error) => fail(error.message));
    const isAlike = (item) =>
      item.start_s === like.start_s && item.species.scientific_name === like.species.scientific_name;
    this.chosen = (like && this.items.find(isAlike)) ?? null;
    this.draw();
  }

  #drawItems() {
    const { start, end } = this.#viewer;
    const inView = this.items.filter((item) => item.end_s > start && item.start_s < end);
    const marked = inView.filter((item) => isDrawn(item) || item.lane < LANES || item === this.chosen);
    this.#viewer.setMarks(marked.map((item) => this.#mark(item)));
    const rows = inView.slice(0, MOST_LISTED).map((item) => this.#row(item));
    put(this.list, rows.length ? h("ul.items", rows) : h("p.note", "No detection or label."));
  }

  #mark(item) {
    const { label, species, start_s, end_s } = item;
    const text = [species.name, label?.call_type].filter(Boolean).join(", ");
    const style = isDrawn(item) ? {} : { top: `${Math.min(item.lane, LANES) * LANE_EM}em` };
    const hasRoomUnder = label?.low_hz > topHz(item.recording) / 8;
    // The list beside the spectrogram offers the same to the keyboard and to screen readers.
    const tag = h(
      `span.tag.${verdictKind(label)}${hasRoomUnder ? ".under" : ""}`,
      { title: text, style, onclick: () => this.#choose(item) },
      text,
    );
    const classes = `div.${isDrawn(item) ? "label-box" : "detection"}${item === this.chosen ? ".current" : ""}`;
    const element = h(classes, { "aria-hidden": "true" }, tag);
    return { start_s, end_s, low_hz: label?.low_hz, high_hz: label?.high_hz, element };
  }

  #row(item) {
    const { label, species, confidence } = item;
    const button = h(
      "button",
      { onclick: () => this.#choose(item), "aria-current": item === this.chosen && "true" },
      h(
        "span",
        species.name,
        h("small", joined(offset(item.start_s, 1), label?.call_type, item.unexpected && "unexpected")),
      ),
      label ? verdictBadge(label) : h("span.number", score(confidence)),
    );
    return h("li", button);
  }

  #drawActions() {
    const { chosen } = this;
    const { selection } = this.#viewer;
    if (selection) {
      const buttons = h("div.actions", keyButton(this.#label, ".primary"), keyButton(this.#find));
      put(this.actions, h("p", h("b", "Selection "), spanText(selection)), buttons);
    } else if (chosen) {
      const { label } = chosen;
      const said = label && joined(verdictText(label), label.reviewer, label.call_type, label.comment);
      const tools = label ? [this.#find, this.#note, this.#remove] : [this.#find];
      put(
        this.actions,
        h("p", h("b", speciesName(chosen.species)), " ", h("span.note", joined(spanText(chosen), said))),
        verdictButtons(this.#verdicts),
        h(
          "div.tools",
          tools.map((key) => keyButton(key, ".quiet")),
        ),
      );
    } else {
      put(this.actions, h("p.note", HINT));
    }
  }

  #choose(item) {
    this.chosen = item;
    if (item) {
      this.#viewer.selection = null;
      this.#viewer.reveal(item.start_s, item.end_s);
      this.#viewer.play(item.start_s, item.end_s);
    }
    this.#drawItems();
    this.#drawActions();
  }

  #step(by) {
    const { items, chosen } = this;
    const { cursor } = this.#viewer;
    const near =
      by > 0 ? items.find((item) => item.start_s >= cursor) : items.findLast((item) => item.start_s < cursor);
    const next = chosen ? items[items.indexOf(chosen) + by] : near;
    if (next) this.#choose(next);
    else tell(`There is no ${by > 0 ? "later" : "earlier"} detection or label in this recording.`);
  }

  #hasChosen() {
    if (!this.chosen) tell("Choose a detection first: press J, or click its name.");
    return Boolean(this.chosen);
  }

  async #judge(fields) {
    const { chosen } = this;
    const { label } = chosen;
    const saved = label?.is_own
      ? changeLabel(label.id, fields)
      : saveLabel(chosen, { ...fields, picked: "browse" });
    if (await saved) this.reload();
  }

  async #labelSelection() {
    const { selection, recording } = this.#viewer;
    if (!selection) return tell("Select a sound first: drag around it, or press [ and ] at its ends.");
    const species = await pickSpecies("What is this sound?", { first: this.#recentSpecies, anyName: true });
    const note = species && (await askNote(species.name, {}));
    const entry =
      note &&
      (await saveLabel({ ...selection, recording, species }, { ...note, verdict: "right", picked: "drawn" }));
    if (!entry) return;
    this.#recentSpecies.unshift(entry.species);
    this.#viewer.select(null);
    this.reload(entry.clip);
  }

  async #changeNote() {
    const label = this.chosen?.label;
    const note = label && (await askNote(this.chosen.species.name, label));
    if (note && (await changeLabel(label.id, note))) this.reload();
  }

  async #withdraw() {
    if (this.chosen?.label && (await withdraw(this.chosen.label.id))) this.reload();
  }

  #findMore() {
    const span = this.#viewer.selection ?? this.chosen;
    if (span) findSimilar({ ...span, recording: this.#viewer.recording });
    else tell("Select a sound or choose a detection first.");
  }
}
