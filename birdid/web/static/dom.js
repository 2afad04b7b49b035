// Building elements. Strings become text nodes and attributes, never markup, so users' text stays text.

/** An element, such as h("a.button", {href}, "Open"). Children that are null or false are left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  return fill(document.createElement(tag), classes, children);
}

/** The same for SVG. */
export function svg(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), classes, children);
}

function fill(element, classes, children) {
  if (classes.length) element.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  put(element, ...children);
  for (const [name, value] of Object.entries(attributes)) {
    if (value === false || value == null) continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else if (name === "value" && tagHoldsValue(element)) element.value = value;
    else element.setAttribute(name, value === true ? "" : value);
  }
  return element;
}

const tagHoldsValue = (element) => element.matches("select, input, textarea");

/** Replaces the children of an element. */
export function put(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
}

export const byId = (id) => document.getElementById(id);

export const kbd = (key) => h("kbd", key);

export const percent = (share) => `${share * 100}%`;

/** A control with its caption. */
export const field = (caption, ...controls) => h("label.field", h("span", caption), controls);

/** `options` are pairs of a value and its text. */
export function select(options, value, onchange = () => {}) {
  const choices = options.map(([each, text]) => h("option", { value: each }, text));
  return h("select", { value: value ?? "", onchange: (event) => onchange(event.target.value) }, choices);
}

export function speciesName(species) {
  const latin = species.name !== species.scientific_name && h("i.latin", species.scientific_name);
  return [h("span.common", species.name), latin && " ", latin];
}

export const badge = (kind, text = kind) => h(`span.badge.${kind}`, text);

export const emptyState = (title, ...more) => h("div.empty", h("h2", title), more);

/** A table that scrolls sideways where it does not fit. A heading that begins with # is that of numbers. */
export function table(caption, headings, rows) {
  const classOf = (column) => (headings[column].startsWith("#") ? ".number" : "");
  const head = headings.map((text, column) =>
    h(`th${classOf(column)}`, { scope: "col" }, text.replace("#", "")),
  );
  const body = rows.map((cells) =>
    h(
      "tr",
      cells.map((cell, column) => h(`td${classOf(column)}`, cell)),
    ),
  );
  return h(
    "div.table-frame",
    { role: "region", "aria-label": caption, tabindex: 0 },
    h("table.listing", h("thead", h("tr", head)), h("tbody", body)),
  );
}

/**
 * Shows a modal dialog, and resolves to what was passed to `close`, or to undefined if it was cancelled.
 * `content` takes that `close` and returns the elements.
 */
export function dialog(title, content) {
  return new Promise((resolve) => {
    const element = h("dialog.card", { "aria-label": title });
    const close = (result) => {
      element.close();
      element.remove();
      resolve(result);
    };
    element.addEventListener("cancel", () => close());
    const cancel = h("button.quiet", { type: "button", onclick: () => close() }, "Close ", kbd("Esc"));
    put(element, h("header", h("h2", title), cancel), content(close));
    document.body.append(element);
    element.showModal();
  });
}

/** A form that calls `onsubmit` and stays on the page. */
export function form(onsubmit, ...children) {
  const submit = (event) => {
    event.preventDefault();
    onsubmit();
  };
  return h("form", { onsubmit: submit }, children);
}

/** Asks for one line of text. */
export function askText(title, caption, { value = "", note = "", action = "Save" }) {
  const input = h("input", { value, maxlength: 200, autofocus: true, autocomplete: "off" });
  return dialog(title, (close) =>
    form(
      () => close(input.value.trim()),
      field(caption, input),
      note && h("p.note", note),
      h("div.actions", h("button.primary", action)),
    ),
  );
}
