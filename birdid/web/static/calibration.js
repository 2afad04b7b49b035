// One species' threshold: in words, and as a plot of the chance of being right against the score.

import { badge, h, svg } from "./dom.js";
import { counted, share } from "./format.js";

const [LEFT, TOP, WIDTH, HEIGHT] = [34, 8, 236, 120];
const ORIGINS = { default: "the run's", fitted: "fitted", typed: "typed", brought: "given to predict" };

const x = (value) => LEFT + value * WIDTH;
const y = (value) => TOP + (1 - value) * HEIGHT;
const line = (across, up) => across.map((value, index) => `${x(value)},${y(up[index])}`).join(" ");
const rug = (scores, top) => scores.map((value) => `M${x(value)} ${top}v8`).join("");

export function calibrationPlot({ curve, right_scores, wrong_scores, fitted }) {
  const tick = (value) => [
    svg("path.grid", { d: `M${LEFT} ${y(value)}h${WIDTH}` }),
    svg("text", { x: LEFT - 4, y: y(value) + 3, "text-anchor": "end" }, share(value)),
    svg("text", { x: x(value), y: y(0) + 13, "text-anchor": "middle" }, String(value)),
  ];
  return svg(
    "svg.calibration",
    { viewBox: "0 0 280 158", role: "img", "aria-label": "The chance of being right against the score" },
    [0, 0.5, 1].map(tick),
    svg("text", { x: x(0.5), y: 155, "text-anchor": "middle" }, "Chance of being right, by score"),
    curve && [
      svg("polygon.band", {
        points: `${line(curve.scores, curve.low)} ${line(curve.scores.toReversed(), curve.high.toReversed())}`,
      }),
      svg("polyline.curve", { points: line(curve.scores, curve.mean) }),
    ],
    fitted !== null && svg("path.threshold", { d: `M${x(fitted)} ${TOP}v${HEIGHT}` }),
    svg("path.right", { d: rug(right_scores, TOP) }),
    svg("path.wrong", { d: rug(wrong_scores, y(0) - 8) }),
  );
}

export const precisionText = ({ precision_low, precision_high }) =>
  precision_low === null ? "" : `${Math.round(precision_low * 100)}–${share(precision_high)}`;

export const thresholdText = ({ threshold, origin, applied }) =>
  `${threshold} (${ORIGINS[origin]}${applied ? "" : ", not yet in use"})`;

export function stateBadge({ rejected, enough, right, wrong }) {
  if (rejected) return badge("rejected");
  if (enough) return badge("good", "enough");
  return right + wrong ? badge("warn", "needs more") : badge("plain", "not sampled");
}

export function calibrationWords(calibration) {
  const { right, wrong, fitted, origin, problem, keeps, rejected } = calibration;
  const precision = precisionText(calibration);
  const kept = `The threshold ${thresholdText(calibration)} keeps ${counted(keeps, "detection")}`;
  return [
    h("p", stateBadge(calibration), ` ${right} right, ${wrong} wrong`),
    rejected && h("p.note", "Its unconfirmed detections count nowhere."),
    !rejected && h("p.note", `${kept}${precision && `, with a precision of ${precision}`}.`),
    !rejected && fitted !== null && origin !== "fitted" && h("p.note", `The verdicts support ${fitted}.`),
    !rejected && problem && h("p.note", `No fitted threshold: ${problem}.`),
  ];
}
