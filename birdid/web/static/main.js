// Starts the workspace, and shows the view that the address names.
//
// A view is a module in views/ whose default export takes the address's parameters and a signal that aborts when
// the view is left. It resolves to {title, content, keys, onUndo}, of which the last two are optional.

import { byId, emptyState, h, put } from "./dom.js";
import { filterOf, WHERE_AND_WHEN } from "./filters.js";
import { bindKeys, showKeys } from "./keys.js";
import { setListening } from "./listening.js";
import { isDark } from "./picture.js";
import * as player from "./player.js";
import { address, go, refresh, route } from "./router.js";
import { redo, undo, undoing } from "./saving.js";
import { prepareSearch } from "./species-picker.js";
import { askReviewer, loadSurvey, survey } from "./survey.js";
import browse from "./views/browse.js";
import confirm from "./views/confirm.js";
import history from "./views/history.js";
import learn from "./views/learn.js";
import overview from "./views/overview.js";
import recordings from "./views/recordings.js";
import sample from "./views/sample.js";
import search from "./views/search.js";
import species from "./views/species.js";
import team from "./views/team.js";

const VIEWS = { overview, species, confirm, sample, recordings, browse, search, learn, history, team };
// The name of each tab, and the views that belong to it. It leads to the first.
const TABS = [
  ["Overview", "overview", "species"],
  ["Confirm", "confirm"],
  ["Sample", "sample"],
  ["Browse", "recordings", "browse"],
  ["Search", "search"],
  ["Learn", "learn"],
  ["History", "history"],
  ["Team", "team"],
];
const SLOW_MS = 250;

let shown = new AbortController();
let isSummary = false; // A view with no clip under way, which can be shown anew at any time.

function stepList(by) {
  const links = [...document.querySelectorAll(".listing td:first-child a")];
  if (links.length) links[Math.max(links.indexOf(document.activeElement) + by, 0)]?.focus();
  else scrollBy(0, by * 60);
}

function showTabs({ view, params }) {
  const kept = filterOf(params, WHERE_AND_WHEN);
  const tab = ([name, ...views], index) => {
    const attributes = { href: address(views[0], kept), "aria-current": views.includes(view) && "page" };
    return h("a", { ...attributes, title: `Key ${index + 1}` }, name);
  };
  put(byId("views"), TABS.map(tab));
  bindKeys("everywhere", [
    ...TABS.map(([name, first], index) => ({ key: `${index + 1}`, does: name, run: () => go(first, kept) })),
    { key: "↓", does: "Move through a list; Enter opens", run: () => stepList(1), repeats: true },
    { key: "↑", does: "Move through a list; Enter opens", run: () => stepList(-1), repeats: true },
    { key: "Z", does: "Undo", run: undo },
    { key: "Shift+Z", does: "Redo", run: redo },
    { key: "?", does: "This list", run: showKeys },
  ]);
}

function failedView(error) {
  const again = h("button", { onclick: refresh }, "Try again");
  const content = emptyState("This cannot be shown", h("p.explanation", error.message), again);
  return { title: "Problem", content: [h("h1.unseen", "Problem"), h("div.card", content)] };
}

async function openView({ view, params }, signal) {
  if (!Object.hasOwn(VIEWS, view)) throw new Error("The workspace has no view at this address.");
  if (!survey.sites && view !== "overview") await loadSurvey();
  return VIEWS[view](params, signal);
}

async function showView() {
  shown.abort();
  shown = new AbortController();
  const { signal } = shown;
  const main = byId("view");
  player.stop();
  for (const open of document.querySelectorAll("dialog")) open.dispatchEvent(new Event("cancel"));
  bindKeys("view", []);
  showTabs(route());
  isSummary = false;
  main.inert = true;
  const slow = setTimeout(() => signal.aborted || put(main, h("p.loading", "Loading…")), SLOW_MS);
  const view = await openView(route(), signal).catch(failedView);
  clearTimeout(slow);
  if (signal.aborted) return;

  document.title = `${view.title} · birdid`;
  isSummary = !view.onUndo;
  main.inert = false;
  put(main, view.content);
  scrollTo(0, 0);
  main.focus({ preventScroll: true });
  bindKeys("view", view.keys ?? []);
  for (const name of ["undo", "redo"]) undoing.addEventListener(name, view.onUndo ?? refresh, { signal });
}

/** Another tab or `birdid import` may have added verdicts while this tab was not looked at. */
async function catchUp() {
  const before = survey.last_entry;
  await loadSurvey().catch(() => {}); // The next thing that the user does tells of it.
  if (isSummary && survey.last_entry !== before && !document.querySelector("dialog")) refresh();
}

function setTheme(theme) {
  if (theme) document.documentElement.dataset.theme = theme;
  setListening({}); // Spectrograms take the new colours.
}

byId("theme").addEventListener("click", () => {
  localStorage.setItem("theme", isDark() ? "light" : "dark");
  setTheme(localStorage.getItem("theme"));
});
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => setTheme());
byId("reviewer").addEventListener("click", async () => (await askReviewer()) && refresh());
byId("help").addEventListener("click", showKeys);
byId("undo").addEventListener("click", undo);
byId("redo").addEventListener("click", redo);
addEventListener("hashchange", showView);
addEventListener("focus", catchUp);
setTheme(localStorage.getItem("theme"));
showView().then(prepareSearch);
