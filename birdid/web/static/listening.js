// How recordings are shown and played: the band, gain, filter and speed. They last as long as the tab.

import { field, h, select } from "./dom.js";

const DEFAULTS = { topHz: 12_000, contrast: 0, gainDb: 0, lowHz: 0, highHz: 0, slowdown: 1 };
const TOPS_HZ = [1000, 2000, 4000, 8000, 12_000, 16_000, 24_000, 48_000, 96_000];
const FULL_BAND = 1_000_000;

export const listening = { ...DEFAULTS, ...JSON.parse(sessionStorage.getItem("listening")) };

/** Tells spectrograms, controls and the player of each change. */
export const listeningChanges = new EventTarget();

export function setListening(values) {
  Object.assign(listening, values);
  sessionStorage.setItem("listening", JSON.stringify(listening));
  listeningChanges.dispatchEvent(new CustomEvent("change", { detail: values }));
}

export const topHz = (recording) => Math.min(listening.topHz, recording.sample_rate / 2);

const topsOf = (recording) => [...TOPS_HZ.filter((hertz) => hertz < recording.sample_rate / 2), FULL_BAND];

const shownTop = (recording) => topsOf(recording).find((hertz) => hertz >= listening.topHz);

/** The keys for the band and the gain. `recording` is a function that gives the one on show. */
export function listeningKeys(recording) {
  const stepTop = (by) => {
    if (!recording()) return;
    const tops = topsOf(recording());
    setListening({ topHz: tops[tops.indexOf(shownTop(recording())) + by] ?? listening.topHz });
  };
  const stepGain = (by) => setListening({ gainDb: Math.min(Math.max(listening.gainDb + by, -12), 30) });
  return [
    { key: "↑", does: "Show a wider or narrower band", run: () => stepTop(1) },
    { key: "↓", does: "Show a wider or narrower band", run: () => stepTop(-1) },
    { key: "G", does: "More or less gain", run: () => stepGain(6) },
    { key: "Shift+G", does: "More or less gain", run: () => stepGain(-6) },
  ];
}

/** The controls, which follow the settings until `signal` aborts. */
export function listeningControls(recording, signal) {
  const slider = (name, min, max, step) =>
    h("input", {
      type: "range",
      min,
      max,
      step,
      oninput: ({ target }) => setListening({ [name]: +target.value }),
    });
  const edge = (name, label, placeholder) => {
    const onchange = ({ target }) => setListening({ [name]: Math.max(target.value * 1000, 0) });
    return h("input", { type: "number", min: 0, step: "any", "aria-label": label, placeholder, onchange });
  };
  const topText = (hertz) =>
    hertz === FULL_BAND ? `All, ${recording.sample_rate / 2000} kHz` : `${hertz / 1000} kHz`;
  const tops = topsOf(recording).map((hertz) => [hertz, topText(hertz)]);
  const speeds = [1, 2, 4, 10].map((times) => [times, times === 1 ? "Normal" : `1/${times}`]);

  const top = select(tops, "", (value) => setListening({ topHz: +value }));
  const speed = select(speeds, "", (value) => setListening({ slowdown: +value }));
  const [gain, contrast] = [slider("gainDb", -12, 30, 1), slider("contrast", -1, 1, 0.1)];
  const low = edge("lowHz", "Filter: the lowest frequency to hear, in kHz", "from");
  const high = edge("highHz", "Filter: the highest frequency to hear, in kHz", "to");
  const reset = h("button.quiet", { onclick: () => setListening(DEFAULTS) }, "Reset");

  const follow = () => {
    top.value = shownTop(recording);
    speed.value = listening.slowdown;
    gain.value = listening.gainDb;
    contrast.value = listening.contrast;
    low.value = listening.lowHz / 1000 || "";
    high.value = listening.highHz / 1000 || "";
    reset.disabled = Object.entries(DEFAULTS).every(([name, value]) => listening[name] === value);
  };
  listeningChanges.addEventListener("change", follow, { signal });
  follow();
  const filter = h("div.field", h("span", "Filter, kHz"), h("div.pair", low, high));
  return [
    field("Band", top),
    field("Contrast", contrast),
    field("Gain", gain),
    filter,
    field("Speed", speed),
    reset,
  ];
}
