// One whole recording: moving through it, playing it and selecting in it. annotator.js adds what is on it.

import { Annotator } from "../annotator.js";
import { askText, field, h, select } from "../dom.js";
import { moment, offset, parseOffset } from "../format.js";
import { keyButton } from "../keys.js";
import { listeningControls, listeningKeys } from "../listening.js";
import { fail, tell } from "../messages.js";
import * as player from "../player.js";
import { address, change, go, note } from "../router.js";
import { Spectrogram } from "../spectrogram.js";

const SPAN_S = 24;
const LEAST_SCORES = [0.5, 0.25, 0.1, 0.05, 0.02];
const NOTE_MS = 300; // Browsers limit how often the address may change.

/** Plays the selection, or else the chosen item, or else from the playhead on. */
function toggle(viewer, chosen) {
  if (viewer.isPlaying) return player.stop();
  const length = viewer.recording.duration_s;
  const from = viewer.cursor < length - 0.1 ? viewer.cursor : viewer.start;
  const { start_s = from, end_s = length } = viewer.selection ?? chosen ?? {};
  viewer.play(start_s, end_s);
}

/** Moves one end of the selection to the playhead. */
function selectTo(viewer, end) {
  const { cursor, selection, recording } = viewer;
  const around = { start_s: Math.max(cursor - 1, 0), end_s: Math.min(cursor + 1, recording.duration_s) };
  const next = { ...around, ...selection, [end]: cursor };
  if (next.end_s > next.start_s) viewer.select(next);
  else tell("A selection must end after it starts. Press Esc to begin a new one.");
}

async function askTime(viewer) {
  const text = await askText("Go to", "Time into the recording, such as 90, 1:30 or 2:05:00", {
    action: "Go",
  });
  if (!text) return;
  const seconds = parseOffset(text);
  if (Number.isNaN(seconds)) return fail(`“${text}” is not a time such as 1:30.`);
  player.stop();
  viewer.setCursor(seconds);
}

function movingKeys(viewer) {
  const nudge = (share) => {
    player.stop();
    viewer.setCursor(viewer.cursor + share * viewer.span);
  };
  const zoom = (factor) => viewer.zoom(factor, (viewer.cursor - viewer.start) / viewer.span);
  return [
    { key: "←", does: "Scroll", run: () => viewer.scroll(-0.25), repeats: true },
    { key: "→", does: "Scroll", run: () => viewer.scroll(0.25), repeats: true },
    { key: "Shift+←", does: "Move the playhead", run: () => nudge(-0.01), repeats: true },
    { key: "Shift+→", does: "Move the playhead", run: () => nudge(0.01), repeats: true },
    ...["+", "="].map((key) => ({ key, does: "Zoom in", run: () => zoom(0.5) })),
    { key: "-", does: "Zoom out", run: () => zoom(2) },
    { key: "T", does: "Go to a time", run: () => askTime(viewer) },
    { key: "[", does: "Start or end the selection at the playhead", run: () => selectTo(viewer, "start_s") },
    { key: "]", does: "Start or end the selection at the playhead", run: () => selectTo(viewer, "end_s") },
    { key: "Esc", does: "Select nothing", run: () => viewer.select(null) },
  ];
}

function transport(viewer, onPlay, signal) {
  const zoom = (text, label, factor) =>
    h("button", { "aria-label": label, title: label, onclick: () => viewer.zoom(factor) }, text);
  const zooming = h(
    "div.field",
    h("span", "Zoom"),
    h("div.pair", zoom("−", "Zoom out", 2), zoom("+", "Zoom in", 0.5)),
  );
  return h(
    "div.transport",
    viewer.playButton(onPlay),
    h("div.controls", zooming, listeningControls(viewer.recording, signal)),
  );
}

function heading({ recording, species }, turning) {
  const facts = [
    recording.site,
    moment(recording.start),
    offset(recording.duration_s),
    `${recording.sample_rate / 1000} kHz`,
  ];
  const chip = { onclick: () => change({ species: "" }), "aria-label": `Remove the filter ${species?.name}` };
  return h(
    "div.toolbar",
    h("div.file-name", h("h1", recording.name), h("p.note", facts.filter(Boolean).join(" · "))),
    species && h("button.chip", chip, species.name, " ×"),
    h(
      "div.actions",
      turning.map((key) => keyButton(key, ".quiet")),
      h("a", { href: address("recordings") }, "All recordings"),
    ),
  );
}

export default async function browse(params, signal) {
  const { species, least } = params;
  const viewer = new Spectrogram(signal, { takesWheel: true });
  const annotator = new Annotator(viewer, { recording: params.recording, species, min_confidence: least });
  const answer = await annotator.load();
  const { recording } = answer;
  const span = Number(params.span) || SPAN_S;
  const firstCall = species && !params.at ? (annotator.items[0]?.start_s ?? 0) - span / 3 : 0;
  const start = Number(params.at) || firstCall;
  viewer.show(recording, start, start + span);
  annotator.draw();

  let noting;
  viewer.element.addEventListener("view", () => {
    clearTimeout(noting);
    noting = setTimeout(
      () => signal.aborted || note({ at: viewer.start.toFixed(2), span: viewer.span.toFixed(2) }),
      NOTE_MS,
    );
  });
  viewer.element.addEventListener("point", () => viewer.play(viewer.cursor, recording.duration_s));

  const play = { key: "Space", does: "Play or stop", run: () => toggle(viewer, annotator.chosen) };
  const turn = (key, does, id) =>
    id && { key, does, run: () => go("browse", { recording: id, species, least }) };
  const turning = [
    turn("Shift+K", "Previous file", answer.previous),
    turn("Shift+J", "Next file", answer.next),
  ].filter(Boolean);
  const scores = LEAST_SCORES.filter((value) => value >= answer.floor).map((value) => [
    value,
    `Scores from ${value}`,
  ]);
  const shown = field(
    "Show",
    select([["", "Detections"], ...scores], least, (value) => change({ least: value })),
  );
  const parts = [
    viewer.element,
    annotator.timeline.element,
    transport(viewer, play.run, signal),
    annotator.actions,
  ];
  return {
    title: recording.name,
    content: [
      heading(answer, turning),
      h(
        "div.stage.browsing",
        h("section.card", { "aria-label": "Recording" }, parts),
        h(
          "aside",
          { "aria-label": "Detections and labels" },
          h("section.card", h("h2", "In view"), shown, annotator.list),
        ),
      ),
    ],
    keys: [play, ...movingKeys(viewer), ...annotator.keys, ...turning, ...listeningKeys(() => recording)],
    onUndo: () => annotator.reload(),
  };
}
