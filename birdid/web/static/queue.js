// A run of clips to judge. Confirming, sampling, searching, learning and disagreements differ only in their source.
//
// The server decides the order. This holds the next few clips, already loaded, so that one plays as soon as a
// verdict is saved, and then asks again what should follow it.

import { post } from "./api.js";
import { ClipPanel, preloadClip } from "./clip-panel.js";
import { emptyState, h, put } from "./dom.js";
import { fail, tell } from "./messages.js";
import { saveLabel } from "./saving.js";

const PRELOADED = 4;
const MOST_PASSED = 5000;
const LOOK_AGAIN_MS = 3000;

export class Queue {
  #options;
  #signal;
  #clips = [];
  #skipped = [];
  #judged = new Map(); // By key. They are not asked about again, unless undo brings one back.
  #requests = 0;
  #ending = h("div.card", { hidden: true });
  #missing = h("p.caveat", { hidden: true });

  /**
   * `source` names the server's queue, and `body` is what it is asked.
   * `onAnswer` is given each answer of the server, and `onShow` each clip.
   * `whenEmpty` returns what to show after the last clip.
   * `closesGroup` is for a queue in which one yes settles all the clips of a group.
   * `prepare` may complete a clip before its verdict is saved, or return null to save none.
   * `describe` gives a line about a clip, `aside` goes beside the clips, and `keys` are the view's own.
   */
  constructor(signal, options) {
    this.#signal = signal;
    this.#options = options;
    const skip = { key: "S", does: "Skip", run: () => this.#skip() };
    this.panel = new ClipPanel(signal, (clip, fields) => this.#judge(clip, fields), [
      skip,
      ...(options.keys ?? []),
    ]);
    this.keys = this.panel.keys;
    const aside = h("aside", { "aria-label": "Beside the clip" }, options.aside, this.panel.beside);
    this.element = h("div.stage", h("div", this.panel.element, this.#ending, this.#missing), aside);
  }

  get clip() {
    return this.#clips[0];
  }

  /** Resolves when the first clips are known. It rejects if the server refuses the queue. */
  async start() {
    this.#take(await this.#ask(), false);
  }

  /** Asks for the queue anew, with `more` added to the body. The clip on show stays only if `keepsClip`. */
  async reload({ keepsClip = false, ...more } = {}) {
    const request = ++this.#requests;
    if (!keepsClip) this.#clear();
    try {
      const answer = await this.#ask(more);
      if (request === this.#requests) this.#take(answer, keepsClip);
    } catch (error) {
      if (!this.#signal.aborted) fail(error.message);
    }
  }

  /** For a view's `onUndo`: a clip whose verdict was undone comes back. */
  onUndo = ({ type, detail: entry }) => {
    const clip = type === "undo" && this.#judged.get(entry.clip?.key);
    if (clip) this.#judged.delete(entry.clip.key);
    if (clip) this.#show([clip, ...this.#clips.filter(({ key }) => key !== clip.key)]);
    this.reload({ keepsClip: Boolean(clip) });
  };

  #ask(more) {
    const skipped = [...this.#skipped, ...this.#judged.keys()].slice(-MOST_PASSED);
    return post(`queues/${this.#options.source}`, { ...this.#options.body, ...more, skipped });
  }

  #take(answer, keepsClip) {
    if (this.#signal.aborted) return;
    const shown = keepsClip ? this.#clips.slice(0, 1) : [];
    this.#show([...shown, ...answer.clips.filter(({ key }) => key !== shown[0]?.key)]);
    this.#options.onAnswer?.(answer);
    this.panel.element.hidden = !this.clip;
    this.#ending.hidden = Boolean(this.clip);
    this.#missing.hidden = !answer.missing;
    put(
      this.#missing,
      `Clips whose audio cannot be read are passed over until it is back. ${answer.missing}`,
    );
    if (this.clip) return;
    if (answer.missing) return this.#waitForAudio();
    const again = h(
      "button",
      { onclick: () => this.#unskip() },
      `Hear the ${this.#skipped.length} skipped again`,
    );
    put(
      this.#ending,
      this.#options.whenEmpty(answer),
      this.#skipped.length > 0 && h("div.actions.centred", again),
    );
  }

  #waitForAudio() {
    put(
      this.#ending,
      emptyState("Waiting for the audio", h("p", "Plug the disk in, or start birdid review with --audio.")),
    );
    const request = this.#requests;
    const isWaiting = () => request === this.#requests && !this.#signal.aborted;
    setTimeout(() => isWaiting() && this.reload({ look_again: true }), LOOK_AGAIN_MS);
  }

  async #show(clips) {
    this.#clips = clips;
    if (!this.clip) return this.panel.clear();
    this.panel.element.hidden = false;
    this.#ending.hidden = true;
    if (this.clip !== this.panel.clip) {
      this.#options.onShow?.(this.clip);
      await this.panel.show(this.clip, { more: this.#options.describe?.(this.clip) });
    }
    for (const clip of this.#clips.slice(1, 1 + PRELOADED)) preloadClip(clip);
  }

  #clear() {
    this.#clips = [];
    this.panel.clear();
  }

  async #advance(isDone) {
    this.#requests++; // An answer that is on its way knows nothing of this step.
    await this.#show(this.#clips.filter((clip) => !isDone(clip)));
    this.reload({ keepsClip: true });
  }

  async #judge(shown, fields) {
    const { source, closesGroup, prepare } = this.#options;
    const clip = prepare ? await prepare(shown) : shown;
    const entry = clip && (await saveLabel(clip, { ...fields, picked: this.#options.picked ?? source }));
    if (!entry || this.#signal.aborted) return;
    this.#judged.set(entry.clip.key, clip);
    const closes = closesGroup && entry.verdict === "right";
    this.#advance((other) => other.key === shown.key || (closes && other.group === shown.group));
  }

  #skip() {
    const { clip } = this;
    if (!clip) return;
    this.#skipped.push(clip.key);
    tell("Skipped, with no verdict.");
    this.#advance((other) => other === clip);
  }

  #unskip() {
    this.#skipped = [];
    this.reload();
  }
}
