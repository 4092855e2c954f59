// From what /curve answers to a chart's lines: one for a run, and one for a group of them.

import { h } from "./dom.js";
import { count, number } from "./format.js";

const GROUP_POINTS = 600;

/** A moving average, over a band that reaches every episode. `metric` is reward or steps. */
export function runLine({ name, colour, curve }, metric, memory, logarithmic) {
  const [mean, low, high] = ["mean", "least", "most"].map((kind) => curve[`${kind}_${metric}`]);
  const smooth = (values) => smoothed(values, curve.episodes, memory);
  const geometric = logarithmic && mean.every((value) => value > 0);
  const y = geometric ? smooth(mean.map(Math.log)).map(Math.exp) : smooth(mean);
  const tell = (i) => [mean[i], spread(low[i], high[i], curve.episodes[i], "episodes")];
  return { label: name, colour, x: curve.transitions, y, low, high, tell };
}

/**
 * The median of some lines, over a band from the lowest to the highest. Each counts until its
 * last point, and the median ends when most have, since the few that go on are no fair sample.
 */
export function groupLine(label, lines) {
  const ends = lines.map(({ x }) => x.at(-1)).sort((a, b) => b - a);
  const last = ends[Math.ceil(ends.length / 2) - 1];
  const places = [...new Set(lines.flatMap(({ x }) => x))].filter((place) => place <= last);
  const stride = Math.ceil(places.length / GROUP_POINTS);
  const x = places.sort((a, b) => a - b).filter((place, i) => !(i % stride) || place === last);
  const rows = lines.map((line) => resampled(line, x));
  const columns = x.map((_, i) => rows.flatMap((row) => row[i] ?? []).sort((a, b) => a - b));
  const [y, low, high] = [median, (c) => c[0], (c) => c.at(-1)].map((pick) => columns.map(pick));
  const tell = (i) => [y[i], spread(low[i], high[i], columns[i].length, "runs") ?? "1 run"];
  const key = h("span.muted", ` median and range of ${count(lines.length)}`);
  return { label, key, colour: lines[0].colour, x, y, low, high, tell };
}

const spread = (low, high, size, things) =>
  size > 1 ? `${number(low)} to ${number(high)} in ${count(size)} ${things}` : null;

const median = (sorted) => (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;

/** Returns a line's height at rising places, as far as it goes. Its first point reaches back to 0. */
function resampled({ x, y }, places) {
  let next = 0;
  return places
    .filter((place) => place <= x.at(-1))
    .map((place) => {
      while (x[next] < place) next++;
      const back = next && (x[next] - place) / (x[next] - x[next - 1]);
      return back ? y[next] + back * (y[next - 1] - y[next]) : y[next];
    });
}

/** An exponential moving average, corrected so that its first points are not pulled towards 0. */
function smoothed(values, sizes, memory) {
  let average = 0;
  let weight = 0;
  return values.map((value, i) => {
    weight = memory * weight + sizes[i];
    average = weight === sizes[i] ? value : average + ((value - average) * sizes[i]) / weight;
    return average;
  });
}
