// A run's diagnosis: in full for its own page, and as tags for the list.

import { h } from "./dom.js";

const TITLES = {
  damaged: "Damaged",
  no_transitions: "No data yet",
  states_never_repeat: "States never repeat",
  no_reward: "No reward yet",
  no_goal: "No goal yet",
  no_table: "Only recording",
  no_route: "No route to a goal",
  dense_rewards: "Dense rewards",
  flat_potential: "Flat potential",
  stale_table: "Stale table",
  writer_quiet: "Writers quiet",
};

const HEALTHY = {
  code: "Healthy",
  message: "Nothing was found that would keep this run from learning.",
};

const title = ({ code }) => TITLES[code] ?? code;
const tone = (finding) => (finding === HEALTHY ? "good" : finding.ordinary ? "neutral" : "warning");

/** What is ordinary is no reason to call a run unwell, but an empty one is not yet healthy. */
function verdict({ findings, transitions }) {
  const faults = findings.filter(({ ordinary }) => !ordinary);
  return faults.length ? faults : transitions ? [HEALTHY] : findings;
}

export function findingTags(status) {
  return verdict(status).map((f) => h(`span.tag.${tone(f)}`, { title: f.message }, title(f)));
}

export function findingRows(status) {
  return [...new Set([...verdict(status), ...status.findings])].map((finding) =>
    h(`p.finding.${tone(finding)}`, h("strong", title(finding)), h("span", finding.message)),
  );
}
