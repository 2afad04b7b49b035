// A strip that stands for a whole recording: where its detections and labels are, and which part is in view.

import { h, percent, put, svg } from "./dom.js";

const BINS = 400;

export class Timeline {
  #viewer;
  #marks = svg("svg", { viewBox: `0 0 ${BINS} 10`, preserveAspectRatio: "none", "aria-hidden": "true" });
  #window = h("span.window");

  constructor(viewer) {
    this.#viewer = viewer;
    this.element = h(
      "div.timeline",
      { title: "The whole recording. Click or drag to move in it" },
      this.#marks,
      this.#window,
    );
    this.element.addEventListener("pointerdown", (event) => {
      this.element.setPointerCapture(event.pointerId);
      this.#moveTo(event);
    });
    this.element.addEventListener(
      "pointermove",
      (event) => this.element.hasPointerCapture(event.pointerId) && this.#moveTo(event),
    );
    viewer.element.addEventListener("view", () => this.#follow());
  }

  /** Both are lists of spans. Detections show as bars, by their number, and labels as dots above them. */
  show(detections, labels) {
    const counts = (spans) => {
      const bins = new Array(BINS).fill(0);
      const binOf = (seconds) => Math.min((seconds / this.#viewer.recording.duration_s) * BINS, BINS);
      for (const { start_s, end_s } of spans) {
        const first = Math.min(Math.floor(binOf(start_s)), BINS - 1);
        for (let bin = first; bin < Math.max(Math.floor(binOf(end_s)), first + 1); bin++) bins[bin]++;
      }
      return bins;
    };
    const heard = counts(detections);
    const most = Math.max(...heard, 1);
    const bars = heard.map((count, bin) => (count ? `M${bin} 10v-${1 + (6 * count) / most}h1V10z` : ""));
    const dots = counts(labels).map((count, bin) => (count ? `M${bin} 0h1v2.5h-1z` : ""));
    put(this.#marks, svg("path.heard", { d: bars.join("") }), svg("path.labelled", { d: dots.join("") }));
    this.#follow();
  }

  #follow() {
    const { start, span, recording } = this.#viewer;
    Object.assign(this.#window.style, {
      left: percent(start / recording.duration_s),
      width: percent(span / recording.duration_s),
    });
  }

  #moveTo({ clientX }) {
    const { left, width } = this.element.getBoundingClientRect();
    this.#viewer.moveTo(
      ((clientX - left) / width) * this.#viewer.recording.duration_s - this.#viewer.span / 2,
    );
  }
}
