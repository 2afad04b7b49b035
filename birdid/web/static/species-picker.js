// The one search for species. It never guesses: what is saved is a choice that the user saw in the list.

import { get } from "./api.js";
import { badge, dialog, h, put, speciesName } from "./dom.js";

/** The server indexes all names at the first search. This has it done while the user is still looking round. */
export function prepareSearch() {
  get("species", { text: "a", any: true }).catch(() => {});
}

/**
 * Resolves to the chosen species, or to undefined.
 * `first` are offered before anything is typed. Only this survey's species are found, unless `anySpecies`.
 * With `anyName`, a name can also be kept as typed.
 */
export function pickSpecies(title, { first = [], anyName = false, anySpecies = anyName } = {}) {
  return dialog(title, (close) => {
    const input = h("input", {
      role: "combobox",
      "aria-label": "Part of any name, or a code",
      "aria-controls": "choices",
      placeholder: "Part of any name, or a code",
      autocomplete: "off",
      spellcheck: "false",
      maxlength: 200,
      autofocus: true,
    });
    const list = h("ul.choices", { id: "choices", role: "listbox", "aria-label": "Species", tabindex: -1 });
    const remark = h("p.note", { role: "status" });
    let choices = [];
    let chosen = -1;
    let shownText = null;
    let searching = Promise.resolve();

    function highlight(index) {
      chosen = index;
      for (const [at, option] of [...list.children].entries()) option.ariaSelected = at === index;
      list.children[index]?.scrollIntoView({ block: "nearest" });
      if (index < 0) input.removeAttribute("aria-activedescendant");
      else input.setAttribute("aria-activedescendant", `choice-${index}`);
    }

    function option(species, index) {
      const attributes = { id: `choice-${index}`, role: "option", onclick: () => close(species) };
      if (species.isNew) return h("li", attributes, h("span", `Use “${species.name}” as a new name`));
      return h(
        "li",
        attributes,
        h("span", speciesName(species)),
        anySpecies && species.in_survey && badge("plain", "in this survey"),
      );
    }

    // One request at a time, however fast the typing.
    const search = () => (searching = searching.then(showChoices));

    async function showChoices() {
      const text = input.value.trim();
      if (text === shownText) return;
      const found = await get("species", { text, any: anySpecies }).catch((error) => error);
      if (text !== input.value.trim()) return;
      if (found instanceof Error) return put(remark, found.message);
      const offered = new Map([...(text ? [] : first), ...found].map((one) => [one.scientific_name, one]));
      choices = [...offered.values()];
      if (anyName && text && !offered.has(text))
        choices.push({ scientific_name: text, name: text, isNew: true });
      shownText = text;
      put(list, choices.map(option));
      list.hidden = !choices.length;
      input.ariaExpanded = choices.length > 0;
      put(remark, !offered.size && `No species ${anySpecies ? "" : "of this survey "}matches “${text}”.`);
      // Enter alone saves neither a mistyped name nor a species that was not asked for.
      highlight(text && offered.size ? 0 : -1);
    }

    input.addEventListener("input", search);
    input.addEventListener("keydown", async (event) => {
      const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
      if (!step && event.key !== "Enter") return;
      event.preventDefault();
      // An Enter that outruns the list chooses nothing, unless there is no choice to make.
      if (shownText !== input.value.trim()) {
        await search();
        if (!step && !choices[0]?.is_certain) return;
      }
      if (step) highlight(Math.min(Math.max(chosen + step, 0), choices.length - 1));
      else if (choices[chosen]) close(choices[chosen]);
    });
    input.ariaExpanded = false;
    search();
    return [input, remark, list];
  });
}
