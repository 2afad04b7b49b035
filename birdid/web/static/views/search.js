// "Find more like this": the windows that sound most like one or more examples, judged like any other queue.

import { upload } from "../api.js";
import { exampleOf, thumbnail } from "../clip-panel.js";
import { emptyState, field, h, kbd, put } from "../dom.js";
import { filterBar, filterOf, WHERE_AND_WHEN } from "../filters.js";
import { score } from "../format.js";
import { keyButton } from "../keys.js";
import { fail } from "../messages.js";
import { Queue } from "../queue.js";
import { lackingEmbeddings, viewWithoutEmbeddings } from "../rescoring.js";
import { address, change, note } from "../router.js";
import { pickSpecies } from "../species-picker.js";

function introduction() {
  async function onchange({ target }) {
    try {
      change({ like: (await upload("examples", target.files[0])).example });
    } catch (error) {
      fail(error.message);
    }
  }
  const browsing = h("a", { href: address("recordings") }, "browsing");
  const content = emptyState(
    "Start from one example",
    h("p", "Press ", kbd("F"), " on any clip, or on a sound that you have selected while ", browsing, "."),
    field("Or choose a short recording of the sound", h("input", { type: "file", onchange })),
  );
  return {
    title: "Search",
    content: [h("header.view-heading", h("h1", "Find more like this")), h("div.card", content)],
  };
}

export default async function search(params, signal) {
  const refused = viewWithoutEmbeddings("Search");
  if (refused) return refused;
  if (!params.like) return introduction();
  const like = params.like.split(" ");
  const body = { ...filterOf(params, ["species", ...WHERE_AND_WHEN]), like };
  const aside = h("section.card");
  const standing = h("p.standing");
  let named = null;

  async function askName() {
    const species = await pickSpecies("What are you looking for?", { anyName: true });
    if (!species) return null;
    body.species = species.scientific_name;
    note({ species: body.species });
    named = species;
    return species;
  }

  // The first verdict needs a name for the sound.
  async function prepare(clip) {
    const species = named ?? (await askName());
    return species && { ...clip, species };
  }

  function onAnswer({ species, examples, right, wrong }) {
    named = species;
    const teach = h("a", { href: address("learn", { species: body.species }) }, "Teach it");
    put(standing, right + wrong > 0 && [`${right} right, ${wrong} wrong among these hits`, teach]);
    if (aside.hasChildNodes()) return;
    const shown = examples.map((example) => (example.recording ? thumbnail(example) : h("p", example.name)));
    put(aside, h("h2", examples.length > 1 ? "Examples" : "Example"), h("div.thumbnails", shown));
  }

  const rename = { key: "/", does: "Name the sound", run: async () => (await askName()) && queue.reload() };
  const addExample = () =>
    queue.clip && change({ like: [...new Set([...like, exampleOf(queue.clip)])].join(" ") });
  const queue = new Queue(signal, {
    source: "search",
    body,
    aside,
    prepare,
    onAnswer,
    describe: (clip) => h("p.note", `Hit ${clip.rank} · similarity ${score(clip.similarity)}`),
    keys: [{ key: "A", does: "Add as an example", run: addExample }],
    whenEmpty: () => emptyState("No hit is left", h("p", "Add an example or widen the filter to find more.")),
  });
  await queue.start();
  const bar = filterBar(params, WHERE_AND_WHEN);
  return {
    title: "Search",
    content: [
      h("div.toolbar", h("h1", "Search"), keyButton(rename), bar.element, standing),
      lackingEmbeddings(),
      queue.element,
    ],
    keys: [...queue.keys, rename, ...bar.keys],
    onUndo: queue.onUndo,
  };
}
