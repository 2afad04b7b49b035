// The page reads well without this. It adds search, sorting, saving, playing and copying.
const all = (selector) => [...document.querySelectorAll(selector)];

// Opens the sections that `wanted` picks, and returns a function that closes them again.
function openSections(wanted) {
  const closed = all("details:not([open])").filter(wanted);
  for (const section of closed) section.open = true;
  return () => closed.forEach((section) => (section.open = false));
}

let closeAfterPrint;
addEventListener("beforeprint", () => (closeAfterPrint = openSections(() => true)));
addEventListener("afterprint", () => closeAfterPrint?.());

// Search. The keys come from taxonomy/search.py, which says how a typed text is matched.

const searchKeys = Object.entries(JSON.parse(document.getElementById("search-keys").textContent));
const asKey = (word) => word.normalize("NFKD").toLowerCase().replaceAll("ß", "ss").replace(/[^\p{L}\p{N}?]/gu, "");
const inBritish = (key) => key.replaceAll("gray", "grey").replaceAll("color", "colour");
let closeAfterSearch;

function search(text) {
  const words = text.split(/[-\s_/,()]+/).map(asKey).filter(Boolean);
  const fits = (key) => words.every((word) => key.includes(word) || inBritish(key).includes(word));
  const found = new Set(searchKeys.filter(([, keys]) => keys.some(fits)).map(([index]) => index));
  for (const element of all("[data-species]")) {
    element.classList.toggle("unmatched", !found.has(element.dataset.species));
  }
  closeAfterSearch?.();
  closeAfterSearch = openSections((site) => words.length && site.querySelector("[data-species]:not(.unmatched)"));
  const outcome = found.size
    ? `Showing ${found.size} of ${searchKeys.length} species in the lists and clips.`
    : `No species in this report matches “${text.trim()}”.`;
  document.getElementById("found").textContent = words.length ? outcome : "";
}

document.getElementById("find")?.addEventListener("input", ({ target }) => search(target.value));

// Sorting

function sortBy(heading) {
  const isNumber = heading.matches(".n");
  const order = heading.getAttribute("aria-sort");
  const ascending = order ? order === "descending" : !isNumber;
  for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", ascending ? "ascending" : "descending");
  const value = (row) => row.cells[heading.cellIndex].dataset.sort ?? row.cells[heading.cellIndex].textContent;
  const number = (row) => Number(value(row).replaceAll(",", ""));
  const compare = (a, b) =>
    isNumber ? number(a) - number(b) : value(a).localeCompare(value(b), undefined, { numeric: true });
  const body = heading.closest("table").tBodies[0];
  body.append(...[...body.rows].sort((a, b) => (ascending ? compare(a, b) : compare(b, a))));
}

for (const heading of all(".sortable thead th")) {
  const button = document.createElement("button");
  button.append(...heading.childNodes);
  heading.append(button);
}

// Saving

function save(button) {
  const { name, csv } = button.parentElement.dataset;
  const file =
    button.value === "svg"
      ? new Blob([new XMLSerializer().serializeToString(button.closest(".chart").querySelector("svg"))], { type: "image/svg+xml" })
      : new Blob(["\ufeff", csv], { type: "text/csv" });
  const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(file), download: `${name}.${button.value}` });
  link.click();
}

async function copyMethods(button) {
  const text = document.getElementById("methods-text");
  getSelection().selectAllChildren(text);
  const copied = await navigator.clipboard?.writeText(text.innerText).then(() => true, () => false);
  button.textContent = copied ? "Copied" : "Selected: press Ctrl+C";
}

// One clip plays at a time, with a cursor that runs over its spectrogram.

let playing = null;

function stop() {
  playing?.querySelector("audio").pause();
  playing?.classList.remove("playing");
  playing = null;
}

// `share` is how far into the clip to start.
async function play(clip, share = 0) {
  stop();
  playing = clip;
  const audio = clip.querySelector("audio");
  audio.currentTime = share * (audio.duration || 0);
  try {
    await audio.play();
  } catch {
    // Browsers give up on a clip that was stopped before it began.
    if (playing === clip && audio.paused) stop();
    return;
  }
  const follow = () => {
    if (playing !== clip) return;
    if (audio.paused) return stop();
    clip.classList.add("playing");
    clip.querySelector(".cursor").style.left = `${(100 * audio.currentTime) / audio.duration}%`;
    requestAnimationFrame(follow);
  };
  follow();
}

document.addEventListener("click", ({ target, clientX }) => {
  const clip = target.closest(".clip");
  const area = target.closest(".area")?.getBoundingClientRect();
  if (target.matches(".save button")) save(target);
  else if (target.matches("#copy")) copyMethods(target);
  else if (target.closest(".sortable thead button")) sortBy(target.closest("th"));
  else if (target.matches(".play")) playing === clip ? stop() : play(clip);
  else if (clip && area) play(clip, (clientX - area.left) / area.width);
});
