// The keyboard. A binding is {key, does, run, repeats}, and `does` is its line in the list of keys.

import { dialog, h, kbd } from "./dom.js";

const NAMES = {
  " ": "Space",
  ArrowLeft: "←",
  ArrowRight: "→",
  ArrowUp: "↑",
  ArrowDown: "↓",
  Escape: "Esc",
  Backspace: "Delete", // As a Mac names it.
};
// A focused control needs these keys itself.
const OWN_KEYS = [
  ["input:not([type=range], [type=checkbox]), textarea, dialog", /./],
  ["input[type=range], select", /Arrow|Home|End|Page/],
  ["button, summary, input, select", /^( |Enter)$/],
  ["a", /^Enter$/],
];

const bindings = { view: [], everywhere: [] };
let usesPointer = false;

export function bindKeys(scope, list) {
  bindings[scope] = list;
}

function nameOf({ key: typed, code, shiftKey }) {
  // On a Cyrillic or Greek keyboard, a letter goes by its place.
  const key = /^[^\0-\x7f]$/.test(typed) && code.startsWith("Key") ? code.slice(3) : typed;
  const isLetter = /^[a-z]$/i.test(key);
  const shifted = shiftKey && (isLetter || key.startsWith("Arrow"));
  return (shifted ? "Shift+" : "") + (isLetter ? key.toUpperCase() : (NAMES[key] ?? key));
}

function onKey(event) {
  const { target } = event;
  usesPointer = false;
  const leavesField = event.key === "Escape" || (event.key === "Enter" && !target.form);
  if (leavesField && target.matches("input") && !target.closest("dialog")) return target.blur();
  if (OWN_KEYS.some(([controls, keys]) => target.closest(controls) && keys.test(event.key))) return;
  const name = nameOf(event);
  // Many keyboards type [ and ] with AltGr, which Windows reports as Ctrl and Alt.
  const isModified = (event.altKey || event.ctrlKey || event.metaKey) && !/^[[\]]$/.test(name);
  if (isModified && !name.endsWith("Z")) return;
  const binding = [...bindings.view, ...bindings.everywhere].find(({ key }) => key === name);
  if (!binding) return;
  event.preventDefault();
  if (!event.repeat || binding.repeats) binding.run();
}

/** A button for a binding, with its key. The second click of a double click does nothing. */
export function keyButton({ key, does, run }, classes = "", text = does) {
  const onclick = (event) => event.detail > 1 || run();
  return h(`button${classes}`, { type: "button", onclick, "aria-keyshortcuts": key }, text, " ", kbd(key));
}

export function showKeys() {
  const section = (title, list) => {
    const groups = Map.groupBy(list, ({ does }) => does);
    const rows = [...groups].map(([does, group]) => [
      h(
        "dt",
        group.map(({ key }) => kbd(key)),
      ),
      h("dd", does),
    ]);
    return rows.length > 0 && h("section", h("h3", title), h("dl", rows));
  };
  const lists = [section("In this view", bindings.view), section("Everywhere", bindings.everywhere)];
  dialog("Keys", () =>
    h("div.key-list", { tabindex: 0, role: "region", "aria-label": "List of keys" }, lists),
  );
}

addEventListener("keydown", onKey);

// After the mouse has worked a control, Space must play the clip and not work that control again.
function release(control) {
  if (usesPointer && control && !control.closest("dialog")) control.blur();
}

addEventListener("pointerdown", () => (usesPointer = true));
addEventListener("click", ({ target }) => release(target.closest("button, summary, a")));
addEventListener("change", ({ target }) => release(target.closest("select, [type=range]")));
