// What the server says of the survey as a whole: its name, sites and dates, and who is reviewing.

import { get, post } from "./api.js";
import { askText, byId, put } from "./dom.js";
import { fail } from "./messages.js";

export const survey = {};

export async function loadSurvey() {
  Object.assign(survey, await get("survey"));
  put(byId("survey-name"), survey.name);
  showReviewer();
}

function showReviewer(name = survey.reviewer) {
  survey.reviewer = name;
  put(byId("reviewer"), name ? `Reviewer: ${name}` : "Add your name");
}

/** Resolves to whether the name has changed. */
export async function askReviewer() {
  const note = "From now on, verdicts carry this name. Earlier ones keep theirs.";
  const name = await askText("Who is reviewing?", "Name", { value: survey.reviewer, note });
  if (name === undefined || name === survey.reviewer) return false;
  try {
    showReviewer((await post("reviewer", { name })).reviewer);
    return true;
  } catch (error) {
    fail(error.message);
    return false;
  }
}
