// Which runs are on the chart, and in which colours. Until the user chooses, the newest are.

import { address, remember } from "./address.js";

const LINES_AT_FIRST = 6;

export class Comparison {
  /** From each run's name to the number of its colour. */
  colours = new Map();
  #runs = new Map();
  #pinned;

  constructor() {
    const query = address();
    const colours = query.get("colours")?.split("-") ?? [];
    this.#pinned = query.has("compare");
    query.getAll("compare").forEach((name, index) => {
      if (name)
        this.colours.set(name, /^\d+$/.test(colours[index]) ? Number(colours[index]) : null);
    });
  }

  /** The compared runs that exist. */
  get runs() {
    return [...this.colours.keys()].flatMap((name) => this.#runs.get(name) ?? []);
  }

  /** The compared names that no run has. */
  get missing() {
    return [...this.colours.keys()].filter((name) => !this.#runs.has(name));
  }

  /** Takes all the runs that there are. */
  update(runs) {
    this.#runs = new Map(runs.map((run) => [run.name, run]));
    if (!this.#pinned) {
      const oldestFirst = runs.toSorted((a, b) => a.created_at - b.created_at);
      const lineOf = (run) => run.group || run;
      const lines = [...new Set(oldestFirst.map(lineOf).reverse())].slice(0, LINES_AT_FIRST);
      const newest = oldestFirst.filter((run) => lines.includes(lineOf(run)));
      this.colours = new Map(newest.map(({ name }) => [name, this.colours.get(name)]));
    }
    this.#paint();
  }

  tick(names, ticked) {
    for (const name of names) {
      if (ticked) this.colours.set(name, this.colours.get(name));
      else this.colours.delete(name);
    }
    this.#paint();
    this.pin();
  }

  /** Writes the choice into the address, after which newer runs do not change it. */
  pin() {
    this.#pinned = true;
    const names = [...this.colours.keys()];
    remember({ compare: names.length ? names : "", colours: [...this.colours.values()].join("-") });
  }

  /** A run keeps its colour while it stays on the chart, and a group shares one. */
  #paint() {
    const taken = new Set(this.colours.values());
    const ofGroup = new Map();
    for (const { name, group } of this.runs) {
      let free = 0;
      while (taken.has(free)) free++;
      const colour = ofGroup.get(group) ?? this.colours.get(name) ?? free;
      this.colours.set(name, colour);
      taken.add(colour);
      if (group) ofGroup.set(group, colour);
    }
  }
}
