// A spectrogram that scrolls, zooms and plays, with marks on it and a selection that the user drags.
//
// It holds one picture, wider than the view. Scrolling and zooming move and stretch that picture at once, and
// a sharp one replaces it when the view has come to rest.

import { h, percent, put } from "./dom.js";
import { offset } from "./format.js";
import { listening, listeningChanges, topHz } from "./listening.js";
import { loadPicture, paint } from "./picture.js";
import * as player from "./player.js";

const COLUMNS = 1200; // Across the view.
const SHORTEST_S = 0.05;
const LONGEST_S = 120;
const MOST_SAMPLES = 6e6; // Across the view. With its margins, this is within what the server allows.
const REST_MS = 90;
const RETRY_MS = 2000;
const DRAG_PX = 5;
const TIME_STEPS = [0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60];
const HERTZ_STEPS = [200, 500, 1000, 2000, 4000, 10_000, 20_000, 50_000, 200_000];

const clamp = (value, least, most) => Math.min(Math.max(value, least), most);

function ticks(from, to, most, steps) {
  const step = steps.find((each) => (to - from) / each <= most) ?? steps.at(-1);
  const first = Math.ceil(from / step);
  return {
    step,
    values: Array.from({ length: Math.floor(to / step) - first + 1 }, (_, n) => (first + n) * step),
  };
}

/** Fetches what `show` and `play` will need for this span. */
export function preload(recording, start, end) {
  loadPicture(recording, start, end, COLUMNS).catch(() => {}); // The failure is shown if the span ever is.
  player.preloadSound(recording, start, end);
}

export class Spectrogram {
  recording = null;
  start = 0;
  end = 1;
  /** Where playing begins, in seconds. */
  cursor = 0;
  /** {start_s, end_s, low_hz, high_hz}, or null. */
  selection = null;
  isPlaying = false;

  #marks = [];
  #picture = null;
  #timer = 0;
  #requests = 0;
  #canvas = h("canvas", { role: "img", "aria-label": "Spectrogram" });
  #overlay = h("div.overlay");
  #playhead = h("div.playhead");
  #problem = h("p.problem", { role: "status" });
  #area = h("div.sheet", this.#canvas, this.#overlay, this.#playhead, this.#problem);
  #times = h("div.times", { "aria-hidden": "true" });
  #frequencies = h("div.frequencies", { "aria-hidden": "true" });

  /** It fires "view", "select", "play", "point" after a click, and "found" when missing audio has come back. */
  element = h("div.viewer", this.#frequencies, this.#area, this.#times);

  /** It stops working when `signal` aborts. Without `takesWheel`, the plain wheel still scrolls the page. */
  constructor(signal, { takesWheel = false } = {}) {
    const onWheel = (event) => (takesWheel || event.ctrlKey || event.metaKey) && this.#onWheel(event);
    this.#area.addEventListener("wheel", onWheel, { passive: false });
    this.#area.addEventListener("pointerdown", (event) => this.#onPress(event));
    listeningChanges.addEventListener("change", () => this.#onSettings(), { signal });
    const sizes = new ResizeObserver(() => this.recording && this.#layOut());
    sizes.observe(this.#area);
    signal.addEventListener("abort", () => {
      sizes.disconnect();
      clearTimeout(this.#timer);
      this.#requests++;
    });
  }

  get span() {
    return this.end - this.start;
  }

  /** Whether there is a picture: without the audio there is none. */
  get hasPicture() {
    return this.#picture !== null;
  }

  /** Shows a span of a recording. Resolves when its picture is there, or has failed. */
  show(recording, start, end) {
    this.recording = recording;
    this.selection = this.#picture = null;
    this.#setView(start, end - start);
    this.cursor = this.start;
    this.#layOut();
    return this.#load(0);
  }

  /** Each is {start_s, end_s, low_hz, high_hz, element}. Without frequencies it takes the whole height. */
  setMarks(marks) {
    this.#marks = marks;
    this.#layOut();
  }

  select(selection) {
    this.selection = selection;
    this.#layOut();
    this.#fire("select");
  }

  moveTo(start, span = this.span) {
    this.#setView(start, span);
    if (this.cursor < this.start || this.cursor > this.end) this.cursor = this.start;
    this.#layOut();
    clearTimeout(this.#timer);
    if (!this.#pictureFits()) this.#timer = setTimeout(() => this.#load(0.5), REST_MS);
    this.#fire("view");
  }

  /** Scrolls a span into the middle, unless it is in view. */
  reveal(start, end) {
    if (start < this.start || end > this.end) this.moveTo((start + end - this.span) / 2);
  }

  scroll(share) {
    this.moveTo(this.start + share * this.span);
  }

  /** Shows `factor` times as long a span. The point at the share `about` of the width stays where it is. */
  zoom(factor, about = 0.5) {
    const span = this.#allowedSpan(this.span * factor);
    this.moveTo(this.start + about * (this.span - span), span);
  }

  setCursor(seconds) {
    this.cursor = clamp(seconds, 0, this.recording.duration_s);
    this.reveal(this.cursor, this.cursor);
    this.#layOut();
  }

  play(start, end) {
    return player.play(this.recording, start, end, (position) => this.#onPlayed(position));
  }

  playButton(onclick) {
    const button = h("button.play", { "aria-label": "Play or stop", onclick });
    this.element.addEventListener("play", () => button.classList.toggle("playing", this.isPlaying));
    return button;
  }

  #onPlayed(position) {
    if (this.isPlaying !== (position !== null)) {
      this.isPlaying = position !== null;
      this.element.classList.toggle("playing", this.isPlaying);
      this.#fire("play");
    }
    if (position === null) return;
    // The page turns when the playhead runs off its edge, but not if the user has scrolled elsewhere.
    if (position > this.end && this.cursor <= this.end && position - this.cursor < 0.5) this.moveTo(this.end);
    this.cursor = position;
    this.#playhead.style.left = percent(this.#across(position));
  }

  #fire(name) {
    this.element.dispatchEvent(new Event(name));
  }

  #allowedSpan(span) {
    const longest = Math.min(
      LONGEST_S,
      MOST_SAMPLES / (2 * topHz(this.recording)),
      this.recording.duration_s,
    );
    return clamp(span, SHORTEST_S, longest);
  }

  #setView(start, span) {
    const allowed = this.#allowedSpan(span);
    this.start = Math.max(Math.min(start, this.recording.duration_s - allowed), 0);
    this.end = this.start + allowed;
  }

  #pictureFits() {
    const picture = this.#picture;
    if (picture?.top !== topHz(this.recording)) return false;
    const stretch = (picture.end - picture.start) / picture.columns / (this.span / COLUMNS);
    const slack = this.span / COLUMNS;
    return (
      picture.start <= this.start + slack && picture.end >= this.end - slack && Math.abs(stretch - 1) < 0.1
    );
  }

  /** `margin` is the share of the view to fetch on each side of it. */
  async #load(margin) {
    clearTimeout(this.#timer);
    const request = ++this.#requests;
    const start = Math.max(this.start - margin * this.span, 0);
    const end = Math.min(this.end + margin * this.span, this.recording.duration_s);
    const columns = Math.round((COLUMNS * (end - start)) / this.span);
    const loaded = await loadPicture(this.recording, start, end, columns).catch((error) => error);
    if (request !== this.#requests) return;

    const wasMissing = this.#problem.hasChildNodes();
    if (loaded instanceof Error) {
      this.#picture = null;
      const text = `${loaded.message} Looking for it again…`;
      if (this.#problem.textContent !== text) put(this.#problem, text);
      this.#timer = setTimeout(() => this.#load(margin), RETRY_MS);
    } else {
      this.#picture = loaded;
      put(this.#problem);
      paint(this.#canvas, loaded);
      if (wasMissing && !margin) this.#fire("found");
    }
    this.#layOut();
  }

  #onSettings() {
    if (!this.recording) return;
    if (this.#picture) paint(this.#canvas, this.#picture);
    this.moveTo(this.start);
  }

  #across(seconds) {
    return (seconds - this.start) / this.span;
  }

  #place(element, { start_s = this.start, end_s = this.end, low_hz, high_hz }) {
    const top = topHz(this.recording);
    const [left, right] = [start_s, end_s].map((seconds) => clamp(this.#across(seconds), -0.01, 1.01));
    const [low, high] = [low_hz ?? 0, high_hz ?? top].map((hertz) => Math.min(hertz / top, 1));
    Object.assign(element.style, {
      left: percent(left),
      width: percent(right - left),
      bottom: percent(low),
      height: percent(high - low),
    });
    return element;
  }

  #layOut() {
    const top = topHz(this.recording);
    const picture = this.#picture;
    this.#canvas.hidden = !picture;
    if (picture) {
      Object.assign(this.#canvas.style, {
        left: percent(this.#across(picture.start)),
        width: percent((picture.end - picture.start) / this.span),
        height: percent(picture.top / top),
      });
    }
    const inView = this.#marks.filter((mark) => mark.end_s > this.start && mark.start_s < this.end);
    put(
      this.#overlay,
      listening.lowHz > 0 && this.#place(h("div.filtered"), { high_hz: listening.lowHz }),
      listening.highHz > 0 && this.#place(h("div.filtered"), { low_hz: listening.highHz }),
      inView.map((mark) => this.#place(mark.element, mark)),
      this.selection && this.#place(h("div.selection"), this.selection),
    );
    this.#playhead.style.left = percent(this.#across(this.cursor));
    this.#drawAxes(top);
  }

  #drawAxes(top) {
    const times = ticks(this.start, this.end, Math.max(this.#area.clientWidth / 90, 2), TIME_STEPS);
    const decimals = String(times.step).split(".")[1]?.length ?? 0;
    const timeTick = (at) => h("span", { style: { left: percent(this.#across(at)) } }, offset(at, decimals));
    put(this.#times, times.values.filter((at) => this.#across(at) < 0.98).map(timeTick));

    const { values } = ticks(0, top * 0.93, Math.max(this.#area.clientHeight / 40, 2), HERTZ_STEPS);
    const hertzTick = (hertz) => h("span", { style: { bottom: percent(hertz / top) } }, hertz / 1000);
    put(this.#frequencies, h("b", "kHz"), values.map(hertzTick));
  }

  #pointAt({ clientX, clientY }) {
    const box = this.#area.getBoundingClientRect();
    const across = clamp((clientX - box.left) / box.width, 0, 1);
    const up = clamp((box.bottom - clientY) / box.height, 0, 1);
    return {
      across,
      seconds: this.start + across * this.span,
      hertz: Math.round(up * topHz(this.recording)),
    };
  }

  #onWheel(event) {
    event.preventDefault();
    const pixels = (event.deltaX + event.deltaY) * (event.deltaMode ? 20 : 1);
    if (event.ctrlKey || event.metaKey)
      this.zoom(Math.exp(clamp(pixels, -40, 40) / 120), this.#pointAt(event).across);
    else this.scroll(pixels / this.#area.clientWidth);
  }

  /** A drag selects, and a click plays from there. */
  #onPress(press) {
    if (press.button || press.target.closest(".tag") || !this.hasPicture) return;
    const from = this.#pointAt(press);
    const pressed = new AbortController();
    const on = (name, listener) => this.#area.addEventListener(name, listener, { signal: pressed.signal });
    let isDrag = false;
    this.#area.setPointerCapture(press.pointerId);
    on("pointermove", (move) => {
      isDrag ||= Math.abs(move.clientX - press.clientX) > DRAG_PX;
      if (!isDrag) return;
      const to = this.#pointAt(move);
      const [start_s, end_s] = [from.seconds, to.seconds].sort((a, b) => a - b);
      const [low_hz, high_hz] = [from.hertz, to.hertz].sort((a, b) => a - b);
      const isBox = Math.abs(move.clientY - press.clientY) > 3 * DRAG_PX;
      this.selection = { start_s, end_s, ...(isBox && { low_hz, high_hz }) };
      this.#layOut();
    });
    on("pointerup", () => {
      this.select(isDrag && this.selection.end_s > this.selection.start_s ? this.selection : null);
      if (isDrag) return;
      this.setCursor(from.seconds);
      this.#fire("point");
    });
    on("lostpointercapture", () => pressed.abort());
  }
}
