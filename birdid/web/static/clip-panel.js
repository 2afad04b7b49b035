// One clip to judge: its spectrogram and sound, the verdict buttons, and what helps to decide.

import { get } from "./api.js";
import { badge, dialog, field, form, h, put, speciesName } from "./dom.js";
import { fileAndOffset, score, siteAndTime } from "./format.js";
import { keyButton } from "./keys.js";
import { listeningControls, listeningKeys } from "./listening.js";
import { tell } from "./messages.js";
import { loadPicture, paint } from "./picture.js";
import * as player from "./player.js";
import { go } from "./router.js";
import { pickSpecies } from "./species-picker.js";
import { preload, Spectrogram } from "./spectrogram.js";

const CONTEXTS_S = [1, 5, 15];
// No one judges a clip this soon: such a key or click was meant for the clip before.
const TOO_SOON_MS = 300;
const CALL_TYPES = ["song", "call", "alarm call", "flight call", "begging call", "drumming", "duet"];

function withContext({ recording, start_s, end_s }, context_s = CONTEXTS_S[0]) {
  return [recording, Math.max(start_s - context_s, 0), Math.min(end_s + context_s, recording.duration_s)];
}

export function preloadClip(clip) {
  preload(...withContext(clip));
}

/** A span as the address of a search names it. */
export const exampleOf = ({ recording, start_s, end_s }) =>
  `${start_s.toFixed(2)}~${end_s.toFixed(2)}~${recording.id}`;

export const findSimilar = (clip) =>
  go("search", { like: exampleOf(clip), species: clip.species?.scientific_name });

/** Resolves to {comment, call_type}, or to undefined. */
export function askNote(title, { comment = "", call_type = "" }) {
  const type = h("input", {
    value: call_type,
    list: "call-types",
    maxlength: 100,
    autocomplete: "off",
    autofocus: true,
  });
  const text = h("input", { value: comment, maxlength: 1000, autocomplete: "off" });
  return dialog(title, (close) =>
    form(
      () => close({ call_type: type.value.trim(), comment: text.value.trim() }),
      field("Call type, if you know it", type),
      h(
        "datalist",
        { id: "call-types" },
        CALL_TYPES.map((value) => h("option", { value })),
      ),
      field("Comment", text),
      h("div.actions", h("button.primary", "Save")),
    ),
  );
}

/** The four verdicts as key bindings. `judge` takes the fields of a label; `candidates` gives likely other species. */
export function verdictKeys(judge, candidates = () => [], isOpen = () => true) {
  const give = (verdict) => isOpen() && judge({ verdict });
  async function askOther() {
    if (!isOpen()) return;
    const other = await pickSpecies("What was it really?", { first: candidates(), anyName: true });
    if (other) judge({ verdict: "other", other_species: other.scientific_name });
  }
  return [
    { key: "Y", does: "Right", run: () => give("right") },
    { key: "N", does: "Wrong", run: () => give("wrong") },
    { key: "U", does: "Unsure", run: () => give("unsure") },
    { key: "O", does: "Other species", run: askOther },
  ];
}

export function verdictButtons([right, wrong, unsure, other]) {
  return h(
    "div.answers",
    keyButton(right, ".yes"),
    keyButton(wrong, ".no"),
    keyButton(unsure),
    keyButton(other),
  );
}

/** A small spectrogram that plays when pressed. */
export function thumbnail(clip) {
  const canvas = h("canvas");
  const playhead = h("span.playhead");
  const { recording, start_s, end_s } = clip;
  const onMove = (position) => {
    button.classList.toggle("playing", position !== null);
    playhead.style.left = `${(100 * (position - start_s)) / (end_s - start_s)}%`;
  };
  const onclick = () =>
    button.matches(".playing") ? player.stop() : player.play(recording, start_s, end_s, onMove);
  const caption = h("small", siteAndTime(clip));
  const button = h(
    "button.thumbnail",
    { onclick, title: "Play" },
    h("span.sheet", canvas, playhead),
    caption,
  );
  loadPicture(recording, start_s, end_s, 500).then(
    (picture) => paint(canvas, picture),
    () => caption.append(" · no audio"),
  );
  return button;
}

export class ClipPanel {
  clip = null;
  /** The comment and call type that the next verdict will carry. */
  note = {};

  #signal;
  #viewer;
  #judge;
  #shownAt = Infinity;
  #context = 0;
  #candidates = [];
  #controlsRate = 0;
  #controlsShown = new AbortController();
  #heading = h("header.clip-heading");
  #controls = h("div.controls");
  #noteLine = h("p.note");
  #examples = [];

  /** The other candidates and the confirmed clips, for the view to put beside `element`. */
  beside = h("div.beside");

  /** `judge` takes the clip and the fields of a label. `moreKeys` are the view's own, and get buttons too. */
  constructor(signal, judge, moreKeys = []) {
    this.#signal = signal;
    this.#judge = (fields) => judge(this.clip, { ...this.note, ...fields });
    this.#viewer = new Spectrogram(signal);
    const on = (name, listener) => this.#viewer.element.addEventListener(name, listener);
    on("point", () => this.#viewer.play(this.#viewer.cursor, this.#viewer.end));
    on("select", () => this.#viewer.selection && this.#replay());
    on("found", () => this.clip && this.#ready(true));
    signal.addEventListener("abort", () => this.#controlsShown.abort());

    const withClip = (run) => () => this.clip && run();
    const verdicts = verdictKeys(
      this.#judge,
      () => this.#candidates,
      () => this.#canJudge(),
    );
    const tools = [
      { key: "C", does: "More context", run: withClip(() => this.#widen()) },
      {
        key: "F",
        does: "Find more like this",
        run: withClip(() => findSimilar({ ...this.clip, ...this.#viewer.selection })),
      },
      { key: "M", does: "Note", run: withClip(() => this.#askNote()) },
      { key: "B", does: "Open the recording", run: withClip(() => this.#browse()) },
    ];
    this.keys = [
      ...verdicts,
      { key: "Space", does: "Play or stop", run: withClip(() => this.#toggle()) },
      { key: "E", does: "Play a confirmed clip", run: () => this.#playExample() },
      ...moreKeys,
      ...tools,
      ...listeningKeys(() => this.clip?.recording),
    ];
    this.element = h(
      "section.card.clip-panel",
      { "aria-label": "Clip" },
      this.#heading,
      this.#viewer.element,
      h(
        "div.transport",
        this.#viewer.playButton(() => this.#toggle()),
        this.#controls,
      ),
      verdictButtons(verdicts),
      h(
        "div.tools",
        [...moreKeys, ...tools].map((key) => key.hasButton !== false && keyButton(key, ".quiet")),
      ),
      this.#noteLine,
    );
  }

  /** Resolves once the clip is on show. `more` goes under its name. */
  async show(clip, { plays = true, more = null } = {}) {
    player.stop();
    this.clip = clip;
    this.#setNote({});
    this.#context = 0;
    this.#shownAt = Infinity;
    this.element.ariaBusy = true;
    this.element.dataset.clip = clip.key;
    put(
      this.#heading,
      h("div", h("h2", clip.species ? speciesName(clip.species) : "A similar sound"), more),
      h(
        "p.where",
        h("b", siteAndTime(clip)),
        clip.unexpected && [" ", badge("warn", "unexpected")],
        h("small", fileAndOffset(clip)),
      ),
    );
    this.#showControls(clip.recording);
    await this.#showSpan();
    if (this.clip !== clip || this.#signal.aborted) return;
    this.#ready(plays);
    this.#loadBeside(clip);
  }

  clear() {
    player.stop();
    this.clip = null;
    this.element.ariaBusy = true;
    put(this.beside);
  }

  #showSpan() {
    const { start_s, end_s, low_hz, high_hz, recording } = this.clip;
    const shown = this.#viewer.show(...withContext(this.clip, CONTEXTS_S[this.#context]));
    this.#viewer.setMarks([
      { start_s: -1, end_s: start_s, element: h("div.outside.before") },
      { start_s: end_s, end_s: recording.duration_s + 1, element: h("div.outside.after") },
      ...(high_hz ? [{ start_s, end_s, low_hz, high_hz, element: h("div.label-box") }] : []),
    ]);
    return shown;
  }

  #ready(plays) {
    this.#shownAt = performance.now();
    this.element.ariaBusy = false;
    if (plays && this.#viewer.hasPicture) this.#replay();
  }

  #canJudge() {
    if (!this.clip) return false;
    const isTooSoon = performance.now() - this.#shownAt < TOO_SOON_MS;
    if (isTooSoon) tell("That came before this clip could be heard, so it has no verdict yet.");
    else if (!this.#viewer.hasPicture) tell("This clip cannot be heard, so it takes no verdict.");
    return !isTooSoon && this.#viewer.hasPicture;
  }

  #showControls(recording) {
    if (recording.sample_rate === this.#controlsRate) return;
    this.#controlsRate = recording.sample_rate;
    this.#controlsShown.abort();
    this.#controlsShown = new AbortController();
    put(this.#controls, listeningControls(recording, this.#controlsShown.signal));
  }

  #replay() {
    const { start_s = this.#viewer.start, end_s = this.#viewer.end } = this.#viewer.selection ?? {};
    this.#viewer.play(start_s, end_s);
  }

  #toggle() {
    if (this.#viewer.isPlaying) player.stop();
    else this.#replay();
  }

  async #widen() {
    player.stop();
    const { clip } = this;
    this.#context = (this.#context + 1) % CONTEXTS_S.length;
    await this.#showSpan();
    if (this.clip === clip && !this.#signal.aborted) this.#ready(true);
  }

  #browse() {
    go("browse", { recording: this.clip.recording.id, at: Math.max(this.clip.start_s - 10, 0) });
  }

  async #askNote() {
    this.#setNote((await askNote("A note to go with the verdict", this.note)) ?? this.note);
  }

  #setNote(note) {
    this.note = note;
    const text = [note.call_type, note.comment].filter(Boolean).join(" · ");
    put(this.#noteLine, text && `With the verdict: ${text}`);
  }

  #playExample() {
    this.#examples.push(...this.#examples.splice(0, 1));
    this.#examples.at(-1)?.click();
  }

  async #loadBeside(clip) {
    const { recording, start_s, end_s, species } = clip;
    this.#candidates = [];
    const asked = { recording: recording.id, start_s, end_s, species: species?.scientific_name };
    const beside = await get("beside", asked).catch(() => null);
    if (this.clip !== clip || !beside) return;
    this.#candidates = beside.candidates.map((candidate) => candidate.species);
    this.#examples = beside.confirmed.map(thumbnail);
    const candidate = ({ species: other, confidence }) => {
      const onclick = ({ detail }) =>
        detail < 2 &&
        this.clip === clip &&
        this.#canJudge() &&
        this.#judge({ verdict: "other", other_species: other.scientific_name });
      const button = h("button.quiet", { onclick, "aria-label": `It was ${other.name}` }, "It was this");
      return h(
        "li",
        h("span", { title: other.name }, other.name),
        h("span.number", score(confidence)),
        button,
      );
    };
    const section = (title, content, none) => h("section.card", h("h2", title), content || h("p.note", none));
    put(
      this.beside,
      section(
        "Other candidates",
        beside.candidates.length && h("ul.candidates", beside.candidates.map(candidate)),
        "The model heard nothing else here.",
      ),
      species &&
        section(
          "Already confirmed",
          this.#examples.length && h("div.thumbnails", this.#examples),
          "None yet.",
        ),
    );
  }
}
