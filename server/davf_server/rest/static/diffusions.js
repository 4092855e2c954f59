// A run's diffusions as a table.

import { h } from "./dom.js";
import { ago, count, duration } from "./format.js";

const TONES = { done: "good", failed: "warning" };

export function diffusionTable(diffusions) {
  if (!diffusions.length) return h("p.footnote", "Nothing has been diffused yet.");
  const head = h(
    "tr",
    ["Table", "State", "Method", "Signal", "Options"].map((label) => h("th", label)),
    ["Nodes", "Duration", "Started"].map((label) => h("th.number", label)),
  );
  return h("table", h("thead", head), h("tbody", diffusions.map(row)));
}

function row({ table, state, progress, options, error, created_at, duration: seconds }) {
  const { method, signal, ...rest } = options;
  const given = Object.entries(rest).map(([name, value]) => `${name}=${value}`);
  const stage = state === "running" ? `running, ${Math.round(100 * progress)}%` : state;
  return h(
    "tr",
    h("td", table ? count(table.version) : "–"),
    h("td", h(`span.tag.${TONES[state] ?? "neutral"}`, stage)),
    h("td", table?.method ?? method ?? "–"),
    h("td", table?.signal ?? signal ?? "–"),
    h("td.prose", h("code", given.join(" ")), error ? h("div.muted", error) : null),
    h("td.number", table ? count(table.nodes) : "–"),
    h("td.number", seconds ? duration(seconds) : "–"),
    h("td.number", ago(created_at)),
  );
}
