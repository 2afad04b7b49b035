// Every change to the labels goes through here: one at a time, shown when slow or failed, and undoable.
//
// Each tab undoes only its own changes, by their ids, so two tabs cannot take back each other's work.

import { post } from "./api.js";
import { badge, dialog, form, field, h } from "./dom.js";
import { score } from "./format.js";
import { fail, tell } from "./messages.js";

const SLOW_MS = 400;
const VERDICT_KINDS = { right: "good", wrong: "bad", other: "bad", unsure: "warn" };
const STORAGE = `changes${location.pathname}`;

/** Lists of {id, text}, the latest last. They outlive a reload. */
const changes = { done: [], undone: [], ...JSON.parse(sessionStorage.getItem(STORAGE)) };
let isSaving = false;

/** Fires "undo" and "redo", with the entry that was taken back or restored as the detail. */
export const undoing = new EventTarget();

addEventListener("beforeunload", (event) => isSaving && event.preventDefault());

/** Resolves to the server's answer, or to null if nothing was saved. */
async function send(path, body, failure = "Not saved: ") {
  if (isSaving) return null;
  isSaving = true;
  const slow = setTimeout(() => {
    document.body.classList.add("saving");
    tell("Saving… This is slower than usual. Is the disk busy?");
  }, SLOW_MS);
  try {
    return await post(path, body);
  } catch (error) {
    fail(failure + error.message);
    return null;
  } finally {
    clearTimeout(slow);
    document.body.classList.remove("saving");
    isSaving = false;
  }
}

function remember() {
  sessionStorage.setItem(STORAGE, JSON.stringify(changes));
}

export function verdictText({ verdict, other_species, picked }) {
  if (other_species) return `it was ${other_species.name}`;
  return picked === "drawn" && verdict === "right" ? "drawn" : verdict;
}

/** The class that gives a verdict its colour. */
export const verdictKind = (label) => VERDICT_KINDS[label?.verdict] ?? "plain";

export function verdictBadge(entry) {
  if (entry.withdrawn) return badge("plain", "withdrawn");
  return entry.verdict ? badge(verdictKind(entry), verdictText(entry)) : badge("rejected");
}

export function entryText(entry) {
  if (entry.clip) return `${entry.species.name}: ${verdictText(entry)}`;
  return `${entry.species.name}: rejected ${entry.site === null ? "everywhere" : `at ${entry.site}`}`;
}

async function save(path, body, prefix = "Saved", more = "") {
  const entry = await send(path, body);
  if (!entry) return null;
  if (entry.is_new) {
    changes.done.push({
      id: entry.id,
      text: `${prefix === "Saved" ? "" : `${prefix}: `}${entryText(entry)}`,
    });
    changes.undone = [];
    remember();
  }
  const beside = entry.beside ? ` The verdict of ${entry.beside} stands beside yours.` : "";
  tell(`${prefix}. ${entryText(entry)}.${beside}${more}`);
  return entry;
}

/** `fields` are those of a label: verdict, picked, and perhaps other_species, comment and call_type. */
export function saveLabel({ recording, start_s, end_s, low_hz, high_hz, species, confidence }, fields) {
  const span = { recording: recording.id, start_s, end_s, low_hz, high_hz };
  // The score comes only now, so that it cannot sway the verdict.
  const more = confidence ? ` The model's score was ${score(confidence)}.` : "";
  return save("labels", { ...span, species: species.scientific_name, ...fields }, "Saved", more);
}

export const changeLabel = (id, fields) => save("labels/change", { id, ...fields });

export const withdraw = (id) => save("withdraw", { id }, "Withdrawn");

/** Asks where, since `site` may be meant or the whole survey. */
export async function askToReject(species, site) {
  const comment = h("input", { maxlength: 500, autocomplete: "off" });
  const choice = await dialog(`Reject ${species.name}`, (close) =>
    form(
      () => close({ site: site ?? null }),
      h("p", "Its detections then count in no table or report. You can take this back in the history."),
      field("Reason, if you want to note one", comment),
      h(
        "div.actions",
        h(
          "button.danger",
          { autofocus: true },
          site === undefined ? "Reject everywhere" : `Reject at ${site}`,
        ),
        site !== undefined &&
          h("button", { type: "button", onclick: () => close({ site: null }) }, "Reject everywhere"),
      ),
    ),
  );
  return (
    choice && save("rejections", { species: species.scientific_name, comment: comment.value, ...choice })
  );
}

/** To undo and to redo are one thing: each takes back the latest entry of one list, and adds to the other. */
async function takeBack(from, to, event, word) {
  if (isSaving) return;
  const latest = from.at(-1);
  const entry = await send("undo", { id: latest?.id }, `Not ${word.toLowerCase()}: `);
  // One that cannot be taken back, as it was changed elsewhere, must not block those before it.
  from.pop();
  if (entry) {
    const text = latest?.text ?? `${entryText(entry)}, from an earlier sitting`;
    to.push({ id: entry.id, text });
    tell(`${word}. ${text}.`);
    undoing.dispatchEvent(new CustomEvent(event, { detail: entry }));
  }
  remember();
}

/** With nothing of this tab's left, it takes back this reviewer's last verdict of an earlier sitting. */
export const undo = () => takeBack(changes.done, changes.undone, "undo", "Undone");

export function redo() {
  if (changes.undone.length) takeBack(changes.undone, changes.done, "redo", "Redone");
  else tell("There is nothing to redo.");
}
