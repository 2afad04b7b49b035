// The pixels of a spectrogram. The server sends a byte for each, and the theme and contrast colour it here.

import { cachedBytes } from "./api.js";
import { listening, topHz } from "./listening.js";

const BLANK = 64; // The byte of the background noise. More contrast brings out what lies under it.
const INKS = {
  light: [
    [255, 255, 255],
    [168, 205, 200],
    [48, 124, 128],
    [14, 54, 74],
    [4, 12, 24],
  ],
  dark: [
    [12, 20, 23],
    [22, 74, 88],
    [52, 150, 146],
    [190, 226, 160],
    [255, 250, 224],
  ],
};

const fetchLevels = cachedBytes("spectrogram", 40);

export function isDark() {
  const chosen = document.documentElement.dataset.theme;
  return chosen ? chosen === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
}

/** A span of a recording, from 0 Hz to the top of the chosen band. */
export async function loadPicture(recording, start, end, columns) {
  const top = topHz(recording);
  const span = { start_s: start.toFixed(4), end_s: end.toFixed(4) };
  const levels = new Uint8Array(
    await fetchLevels({ recording: recording.id, ...span, top_hz: top, columns }),
  );
  return { start, end, top, columns, levels };
}

function palette() {
  const inks = INKS[isDark() ? "dark" : "light"];
  const blank = BLANK * (1 - listening.contrast * 0.6);
  const full = 255 - Math.max(listening.contrast, 0) * 120;
  const colours = new Uint8ClampedArray(256 * 4).fill(255);
  for (let level = 0; level < 256; level++) {
    const at = Math.min(Math.max((level - blank) / (full - blank), 0), 0.9999) * (inks.length - 1);
    const [from, to] = inks.slice(Math.floor(at));
    colours.set(
      from.map((value, channel) => value + (to[channel] - value) * (at % 1)),
      level * 4,
    );
  }
  return new Uint32Array(colours.buffer);
}

export function paint(canvas, { columns, levels }) {
  const image = new ImageData(columns, levels.length / columns);
  const pixels = new Uint32Array(image.data.buffer);
  const colours = palette();
  for (let index = 0; index < levels.length; index++) pixels[index] = colours[levels[index]];
  canvas.width = image.width;
  canvas.height = image.height;
  canvas.getContext("2d").putImageData(image, 0, 0);
}
