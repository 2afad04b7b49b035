// Every view has an address: #/confirm?site=Marsh. The address holds all that is needed to show it again.

import { query } from "./api.js";

export function route() {
  const [path, search] = location.hash.slice(2).split("?");
  return { view: path || "overview", params: Object.fromEntries(new URLSearchParams(search)) };
}

export const address = (view, params = {}) => `#/${view}${query(params)}`;

export function go(view, params) {
  location.hash = address(view, params);
}

/** Shows this view with some parameters changed. */
export function change(params) {
  const now = route();
  go(now.view, { ...now.params, ...params });
}

/** Notes parameters in the address, without showing the view anew or adding a step to the Back button. */
export function note(params) {
  const now = route();
  history.replaceState(null, "", address(now.view, { ...now.params, ...params }));
}

/** Shows this view anew. */
export function refresh() {
  dispatchEvent(new HashChangeEvent("hashchange"));
}
