// A run's diagnosis: in full for its own page, and as tags for the list.

import { h } from "./dom.js";

const TITLES = {
  no_transitions: "No data yet",
  states_never_repeat: "States never repeat",
  no_reward: "No reward yet",
  no_goal: "No goal yet",
  no_table: "No table",
  no_route: "No route to a goal",
  dense_rewards: "Dense rewards",
  flat_potential: "Flat potential",
  stale_table: "Stale table",
  writer_quiet: "Writers quiet",
};

// Every run has the first when it begins and the second once it has finished.
const ORDINARY = ["no_transitions", "writer_quiet"];

const tone = (code) => (ORDINARY.includes(code) ? "neutral" : "warning");

export function findingTags(findings) {
  if (!findings.length) return [h("span.tag.good", "Healthy")];
  return findings.map(({ code, message }) =>
    h(`span.tag.${tone(code)}`, { title: message }, TITLES[code] ?? code),
  );
}

export function findingRows(findings) {
  const row = (tone, title, text) => h(`p.finding.${tone}`, h("strong", title), h("span", text));
  if (!findings.length) {
    return [row("good", "Healthy", "Nothing was found that would keep this run from learning.")];
  }
  return findings.map(({ code, message }) => row(tone(code), TITLES[code] ?? code, message));
}
