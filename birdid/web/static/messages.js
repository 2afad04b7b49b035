// The line at the foot of the page: what was just done, or what failed.

import { byId, put } from "./dom.js";

export function tell(...content) {
  put(byId("message"), content);
  put(byId("failure"));
}

export function fail(text) {
  put(byId("message"));
  put(byId("failure"), text);
}
