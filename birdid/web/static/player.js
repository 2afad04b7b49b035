// Plays one span of one recording at a time. A long span is fetched piece by piece, just ahead of the ear.

import { cachedBytes } from "./api.js";
import { listening, listeningChanges } from "./listening.js";
import { fail } from "./messages.js";

const RATE = 48_000; // Of what the server sends.
const PIECE_S = 12;
const AHEAD_S = 5;
// Field recordings are too quiet for a laptop's speakers, so the loudest sample is raised to this.
const PEAK = 0.6;
const MOST_BOOST = 50;

const fetchSound = cachedBytes("sound", 24);

let output = null;
let playing = null;

/** Made on first use, since browsers allow no sound before the first key or click. */
function openOutput() {
  const context = new AudioContext({ sampleRate: RATE });
  const gain = new GainNode(context, { gain: 10 ** (listening.gainDb / 20) });
  const limiter = new DynamicsCompressorNode(context, { threshold: -3, knee: 0, ratio: 20, attack: 0.001 });
  gain.connect(limiter).connect(context.destination);
  return { context, gain };
}

function fetchPiece(recording, start, end) {
  const { lowHz, highHz, slowdown } = listening;
  const span = { start_s: start.toFixed(4), end_s: Math.min(start + PIECE_S / slowdown, end).toFixed(4) };
  return fetchSound({ recording: recording.id, ...span, low_hz: lowHz, high_hz: highHz, slowdown });
}

export function preloadSound(recording, start, end) {
  fetchPiece(recording, start, end);
}

export function stop() {
  const stopped = playing;
  playing = null;
  stopped?.level.disconnect();
  stopped?.onMove(null);
}

/** `onMove` is called for each frame with the position in the recording, and with null at the end. */
export async function play(recording, start, end, onMove) {
  stop();
  if (navigator.userActivation?.hasBeenActive === false) return;
  output ??= openOutput();
  output.context.resume();
  const level = new GainNode(output.context);
  level.connect(output.gain);
  const mine = (playing = { recording, start, end, onMove, level, position: start });
  try {
    await feed(mine);
  } catch (error) {
    if (playing !== mine) return;
    stop();
    fail(error.message);
  }
}

async function feed(mine) {
  const { context } = output;
  const { recording, start, end, level } = mine;
  const { slowdown } = listening;
  let boost = MOST_BOOST;
  for (let from = start; from < end - 0.001; from += PIECE_S / slowdown) {
    const samples = new Float32Array(await fetchPiece(recording, from, end));
    if (playing !== mine) return;
    const buffer = new AudioBuffer({ length: samples.length, sampleRate: RATE });
    buffer.copyToChannel(samples, 0);

    // A piece that comes late moves the clock, so that nothing goes unheard.
    const into = (from - start) * slowdown;
    const when = Math.max((mine.began ?? -Infinity) + into, context.currentTime);
    mine.began = when - into;
    boost = Math.min(boost, PEAK / peakOf(samples));
    level.gain.setValueAtTime(boost, when);
    const source = new AudioBufferSourceNode(context, { buffer });
    source.connect(level);
    source.start(when);
    if (from === start) follow(mine, slowdown);

    await new Promise((resolve) =>
      setTimeout(resolve, (when - context.currentTime + PIECE_S - AHEAD_S) * 1000),
    );
    if (playing !== mine) return;
  }
}

function peakOf(samples) {
  let peak = 0;
  for (let index = 0; index < samples.length; index++) peak = Math.max(peak, Math.abs(samples[index]));
  return peak;
}

function follow(mine, slowdown) {
  if (playing !== mine) return;
  mine.position = mine.start + (output.context.currentTime - mine.began) / slowdown;
  if (mine.position >= mine.end) return stop();
  mine.onMove(mine.position);
  requestAnimationFrame(() => follow(mine, slowdown));
}

listeningChanges.addEventListener("change", ({ detail }) => {
  if (output) output.gain.gain.value = 10 ** (listening.gainDb / 20);
  const changesSamples = ["lowHz", "highHz", "slowdown"].some((name) => name in detail);
  if (playing && changesSamples) play(playing.recording, playing.position, playing.end, playing.onMove);
});
