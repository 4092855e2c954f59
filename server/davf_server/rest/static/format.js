// Numbers and times as people read them.

/** The counts of a run's status that both views show, and their labels. */
export const COUNTS = {
  transitions: "Steps",
  episodes: "Episodes",
  goals: "Goals",
  nodes: "Nodes",
  edges: "Edges",
  table_version: "Tables",
};

const whole = new Intl.NumberFormat("en");
const precise = new Intl.NumberFormat("en", { maximumSignificantDigits: 4 });
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 4 });
const relative = new Intl.RelativeTimeFormat("en", { style: "narrow" });

const isExtreme = (value) => value !== 0 && (Math.abs(value) < 1e-3 || Math.abs(value) >= 1e12);
const scientific = (value) =>
  value
    .toExponential(2)
    .replace(/\.?0+e/, "e")
    .replace("e+", "e");

export const count = (value) => whole.format(value);

export function number(value) {
  if (isExtreme(value)) return scientific(value);
  return Math.abs(value) >= 1e4 ? whole.format(Math.round(value)) : precise.format(value);
}

/** For axes, where there is little room. */
export const brief = (value) => (isExtreme(value) ? scientific(value) : compact.format(value));

/** A run's config as [name, text] pairs. Nested names are joined by dots. */
export function settingsIn(config, prefix = "") {
  return Object.entries(config).flatMap(([name, value]) =>
    value && typeof value === "object" && !Array.isArray(value)
      ? settingsIn(value, `${prefix}${name}.`)
      : [[prefix + name, typeof value === "string" ? value : JSON.stringify(value)]],
  );
}

export function duration(seconds) {
  if (seconds < 1) return `${(seconds * 1000).toFixed(seconds < 0.01 ? 1 : 0)} ms`;
  return seconds < 120 ? `${seconds.toFixed(1)} s` : `${Math.round(seconds / 60)} min`;
}

export const secondsSince = (time) => Date.now() / 1000 - time;

export function ago(time) {
  if (!time) return "never";
  const seconds = secondsSince(time);
  const units = { day: 86400, hour: 3600, minute: 60, second: 1 };
  const [unit, length] = Object.entries(units).find(([, length]) => seconds >= length) ?? [];
  return seconds < 5 ? "just now" : relative.format(-Math.floor(seconds / length), unit);
}
