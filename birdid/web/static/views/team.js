// Who has reviewed, how far they agree, and a queue of the clips on which they do not.

import { get } from "../api.js";
import { emptyState, h, put, table } from "../dom.js";
import { counted, number, score, share } from "../format.js";
import { keyButton } from "../keys.js";
import { Queue } from "../queue.js";
import { address, go } from "../router.js";
import { verdictBadge } from "../saving.js";

const nameOf = (reviewer) => reviewer || "No name";

function agreementTable(pairs) {
  if (!pairs.length) {
    const commands = [
      h("code", "birdid export --format queue"),
      " and read it back with ",
      h("code", "birdid import"),
    ];
    const advice = h("p", "For a colleague without birdid, make a pack with ", commands, ".");
    return h("div.card", emptyState("No clip has verdicts of two reviewers yet", advice));
  }
  const row = ({ first, second, shared, agreed, kappa }) => [
    `${nameOf(first)} and ${nameOf(second)}`,
    number(shared),
    share(agreed / shared),
    kappa === null ? "" : score(kappa),
  ];
  return [
    table("Agreement", ["Reviewers", "#Clips in common", "#Agreement", "#Kappa"], pairs.map(row)),
    h("p.note", "Kappa is agreement beyond chance: 0 is none, and 1 is full."),
  ];
}

async function summary() {
  const { reviewers, agreement, disagreements } = await get("team");
  const run = () => go("team", { queue: "disagreements" });
  const settle = { key: "Enter", does: `Hear ${counted(disagreements, "disagreement")}`, run };
  const row = ({ name, labels }) => [nameOf(name), number(labels)];
  const labels = reviewers.length > 0 && table("Reviewers", ["Reviewer", "#Labels"], reviewers.map(row));
  return {
    title: "Team",
    content: [
      h("header.view-heading", h("h1", "Team"), disagreements > 0 && keyButton(settle, ".primary")),
      h("div.narrow", agreementTable(agreement), labels),
    ],
    keys: disagreements ? [settle] : [],
  };
}

async function disagreementQueue(signal) {
  const standing = h("p.standing");
  const said = (label) => [
    `${nameOf(label.reviewer)} `,
    verdictBadge(label),
    label.comment && ` “${label.comment}”`,
    " ",
  ];
  const queue = new Queue(signal, {
    source: "disagreements",
    picked: "browse",
    describe: (clip) => h("p.note", clip.labels.map(said)),
    onAnswer: ({ left }) =>
      put(standing, `${number(left)} unsettled. A third reviewer or a change of mind settles one.`),
    whenEmpty: () =>
      emptyState("No disagreement is left to hear", h("a", { href: address("team") }, "Back to the team")),
  });
  await queue.start();
  return {
    title: "Disagreements",
    content: [h("div.toolbar", h("h1", "Disagreements"), standing), queue.element],
    keys: queue.keys,
    onUndo: queue.onUndo,
  };
}

export default (params, signal) => (params.queue ? disagreementQueue(signal) : summary());
