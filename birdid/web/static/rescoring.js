// Jobs that go through the whole survey, and so take a while: learning, taking it back, and making embeddings.

import { get, post } from "./api.js";
import { h, put } from "./dom.js";
import { counted } from "./format.js";
import { fail, tell } from "./messages.js";
import { refresh } from "./router.js";
import { loadSurvey, survey } from "./survey.js";

const POLL_MS = 700;

let isBusy = false;

/** Shows its progress in `element`, and then the view anew. `doneText` takes the server's answer. */
export async function runJob(element, path, doing, doneText) {
  if (isBusy) return;
  isBusy = true;
  const bar = h("progress", { "aria-label": doing });
  put(element, bar, " ", doing);
  tell(doing);
  const follow = async () => {
    const { share } = await get("learning/progress").catch(() => ({}));
    if (share) bar.value = share;
  };
  const polling = setInterval(follow, POLL_MS);
  try {
    tell(doneText(await post(path)));
  } catch (error) {
    fail(error.message);
  }
  clearInterval(polling);
  await loadSurvey().catch(() => {}); // The view tells of it, if the server has gone.
  isBusy = false;
  if (element.isConnected) refresh();
}

/** A note with a button, if some recordings have no embeddings. */
export function lackingEmbeddings() {
  if (!survey.without_embeddings) return null;
  const onclick = () =>
    runJob(note, "learning/embed", "Making the embeddings…", () => "The embeddings are made.");
  const note = h(
    "p.caveat",
    `Search and learning pass over ${counted(survey.without_embeddings, "recording")} without embeddings. `,
    "Making them takes as long as predict did, once. ",
    h("button", { onclick }, "Make them"),
  );
  return note;
}

/** What search and learning show in place of a queue if no recording has embeddings, or else null. */
export function viewWithoutEmbeddings(title) {
  if (!survey.recordings || survey.without_embeddings < survey.recordings) return null;
  return { title, content: [h("h1", title), lackingEmbeddings()] };
}
