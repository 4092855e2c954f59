// The learning curves of one run or of several. The page's address holds how they are drawn.

import { address, remember } from "./address.js";
import { get, runPath } from "./api.js";
import { Chart } from "./chart.js";
import { card, choice, h, labelled, show, toggle } from "./dom.js";
import { groupLine, runLine } from "./lines.js";

const METRICS = { reward: "Return", steps: "Length" };
const WIDE_RATIO = 30; // Numbers this far apart are easier to compare on a logarithmic axis.

export class Curves {
  #chart = new Chart(zoomIn(address()), (zoom) => this.#choose({ zoom }));
  #runs = [];
  #fetched = new Map();
  #metric = choice(METRICS, (metric) => this.#choose({ metric }));
  #logX = toggle("Log x", (logx) => this.#choose({ logx }));
  #logY = toggle("Log y", (logy) => this.#choose({ logy }));
  #seeds = toggle("Each run", (each) => this.#choose({ each }));
  #smoothing = h("input", { type: "range", min: 0, max: 0.98, step: 0.02 });
  #problems = h("div.refused", { role: "status" });

  /** `onChoose` hears that the user has changed a setting. */
  constructor(title, empty, onChoose = () => {}) {
    Object.assign(this, { empty, onChoose });
    this.#smoothing.value = address().get("smooth") ?? 0.5;
    this.#smoothing.oninput = () => this.#draw();
    this.#smoothing.onchange = () => this.#choose({ smooth: this.#smoothing.value });
    const smooth = labelled("Smooth", this.#smoothing);
    const controls = [smooth, this.#seeds, this.#logX, this.#logY, this.#metric];
    this.element = card(title, controls, this.#chart.element, this.#problems);
  }

  /** Shows runs, each with a `colour`, and returns each one's curve if it has one. */
  async set(runs) {
    this.#runs = runs;
    await Promise.all(runs.map((run) => this.#fetch(run)));
    this.#draw();
    return runs.map(({ id }) => this.#fetched.get(id).curve);
  }

  async #fetch({ id, name, status }) {
    if (this.#fetched.get(id)?.count === status.episodes) return;
    try {
      this.#fetched.set(id, { count: status.episodes, curve: await get(runPath(name, "/curve")) });
    } catch (error) {
      if (error.offline || error.status === 401) throw error;
      this.#fetched.set(id, { error }); // One run's trouble does not hide the others.
    }
  }

  #choose(changes) {
    this.onChoose();
    remember(changes);
    this.#draw();
  }

  #draw() {
    const all = this.#runs.map((run) => ({ ...run, ...this.#fetched.get(run.id) }));
    const runs = all.filter(({ curve }) => curve?.episodes.length);
    const { metric, logX, logY, each } = settingsFor(runs.map(({ curve }) => curve));
    const groups = [...Map.groupBy(runs, (run) => run.group || run)];
    this.#metric.press(metric);
    this.#logX.ariaPressed = logX;
    this.#logY.ariaPressed = logY;
    this.#seeds.ariaPressed = each;
    this.#seeds.hidden = groups.length === runs.length;
    const lines = groups.flatMap(([group, members]) => {
      const lines = members.map((run) => runLine(run, metric, this.#smoothing.valueAsNumber, logY));
      return each || lines.length === 1 ? lines : groupLine(group, lines);
    });
    const labels = { xLabel: "steps", yLabel: METRICS[metric], empty: this.empty };
    this.#chart.set(lines, { ...labels, logX, logY });
    const failed = all.filter(({ error }) => error);
    show(
      this.#problems,
      failed.map(({ name, error }) => h("p", `${name}: ${error.message}`)),
    );
  }
}

/** What the address says, and what suits the curves where it is silent. */
function settingsFor(curves) {
  const query = address();
  const flag = (name, otherwise) => (query.has(name) ? query.get(name) === "true" : otherwise);
  const extremes = (metric) =>
    curves.flatMap((c) => [...c[`least_${metric}`], ...c[`most_${metric}`]]);
  // Where every episode ends at the same goal, only the length shows learning.
  const usual = new Set(extremes("reward")).size === 1 ? "steps" : "reward";
  const metric = Object.keys(METRICS).find((name) => name === query.get("metric")) ?? usual;
  return {
    metric,
    logX: flag("logx", isWide(curves.map((curve) => curve.transitions.at(-1)))),
    logY: flag("logy", metric === "steps" && isWide(extremes("steps"))),
    each: flag("each", false),
  };
}

function zoomIn(query) {
  const [low, high] = query.getAll("zoom").map(Number);
  return low < high && isFinite(high - low) ? [low, high] : null;
}

function isWide(numbers) {
  const least = numbers.reduce((a, b) => Math.min(a, b), Infinity);
  return numbers.some((value) => value > WIDE_RATIO * least);
}
