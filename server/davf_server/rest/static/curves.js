// The learning curves of one run or of several.

import { get, runPath } from "./api.js";
import { Chart } from "./chart.js";
import { card, choice, h, labelled, toggle } from "./dom.js";

const POINTS = 1000;
const EARLY_EPISODES = 200; // Thinning skips most of them, yet they can hold most of the steps.
const WIDE_RATIO = 30; // Numbers this far apart are easier to compare on a logarithmic axis.

export class Curves {
  #chart = new Chart();
  #runs = [];
  #chosen = {};
  #fetched = new Map();
  #metric = choice({ total_reward: "Return", steps: "Length" }, (metric) =>
    this.#choose({ metric }),
  );
  #logX = toggle("Log x", (logX) => this.#choose({ logX }));
  #logY = toggle("Log y", (logY) => this.#choose({ logY }));
  #smoothing = h("input", { type: "range", min: 0, max: 0.98, step: 0.02, value: 0.5 });

  constructor(title, empty) {
    this.empty = empty;
    this.#smoothing.oninput = () => this.#draw();
    const controls = [labelled("Smooth", this.#smoothing), this.#logX, this.#logY, this.#metric];
    this.element = card(title, controls, this.#chart.element);
  }

  /** Shows runs, each with a `colour`, and returns each one's thinned episodes. */
  async set(runs) {
    this.#runs = runs;
    await Promise.all(runs.map((run) => this.#fetch(run)));
    this.#draw();
    return runs.map((run) => this.#episodes(run));
  }

  async #fetch({ id, name, status }) {
    if (this.#fetched.get(id)?.count === status.episodes) return;
    try {
      const queries = [{ thin: true, page_size: POINTS }];
      if (status.episodes > POINTS) queries.unshift({ page_size: EARLY_EPISODES });
      const pages = await Promise.all(
        queries.map((query) => get(runPath(name, "/episodes"), query)),
      );
      const episodes = pages.map((page) => page.episodes).reduce(continued);
      this.#fetched.set(id, { count: status.episodes, episodes: withoutStub(episodes) });
    } catch (error) {
      if (error.status !== 404) throw error; // A deleted run will be gone from the next list.
    }
  }

  #episodes(run) {
    return this.#fetched.get(run.id)?.episodes ?? [];
  }

  #choose(changes) {
    Object.assign(this.#chosen, changes);
    this.#draw();
  }

  #draw() {
    const curves = this.#runs.map((run) => this.#episodes(run));
    const all = curves.flat();
    // Where every episode ends at the same goal, only the length shows learning.
    const level = all.length && all.every((e) => e.total_reward === all[0].total_reward);
    const metric = this.#chosen.metric ?? (level ? "steps" : "total_reward");
    const ends = curves.filter((curve) => curve.length).map((curve) => curve.at(-1).transitions);
    const logX = this.#chosen.logX ?? isWide(ends);
    const logY = this.#chosen.logY ?? (metric === "steps" && isWide(all.map((e) => e.steps)));
    this.#metric.press(metric);
    this.#logX.ariaPressed = logX;
    this.#logY.ariaPressed = logY;
    const lines = this.#runs.map(({ name, colour }, index) => {
      const raw = curves[index].map((episode) => episode[metric]);
      const x = curves[index].map((episode) => episode.transitions);
      const smooth = (values) => smoothed(values, this.#smoothing.valueAsNumber);
      const geometric = logY && raw.every((value) => value > 0);
      const y = geometric ? smooth(raw.map(Math.log)).map(Math.exp) : smooth(raw);
      return { label: name, colour, x, y, raw };
    });
    this.#chart.set(lines, { xLabel: "steps", logX, logY, empty: this.empty });
  }
}

function continued(early, later) {
  return [...early, ...later.filter(({ number }) => number > (early.at(-1)?.number ?? 0))];
}

/** An agent that stops leaves a last episode cut short, and not by the time limit of the others. */
function withoutStub(episodes) {
  const [before, last] = [episodes.slice(0, -1), episodes.at(-1)];
  const usual = (other) => !other.terminated && other.steps === last.steps;
  return !before.length || last.terminated || before.some(usual) ? episodes : before;
}

function isWide(numbers) {
  const least = numbers.reduce((a, b) => Math.min(a, b), Infinity);
  return numbers.some((value) => value > WIDE_RATIO * least);
}

/** An exponential moving average, corrected so that its first points are not pulled towards 0. */
function smoothed(values, memory) {
  let sum = 0;
  let weight = 0;
  return values.map((value) => {
    sum = memory * sum + value;
    weight = memory * weight + 1;
    return sum / weight;
  });
}
