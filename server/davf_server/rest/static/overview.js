// Every run in one table, and the chosen ones on one chart.

import { getAll } from "./api.js";
import { Comparison } from "./comparison.js";
import { Curves } from "./curves.js";
import { h, show } from "./dom.js";
import { RunList } from "./list.js";
import { lineColour } from "./theme.js";
import { welcome } from "./welcome.js";

export class Overview {
  #comparison = new Comparison();
  #missing = h("div.findings", { role: "status" });
  #welcome = h("div");
  #curves = new Curves("Learning curves", "Tick a run that has finished an episode.", () =>
    this.#comparison.pin(),
  );
  #list = new RunList(this.#comparison, (names, ticked) => this.#tick(names, ticked));
  element = h("div.stack", this.#missing, this.#welcome, this.#curves.element, this.#list.element);

  async refresh() {
    const runs = await getAll("v1/runs", "runs");
    show(this.#welcome, runs.length ? null : await welcome());
    this.#curves.element.hidden = this.#list.element.hidden = !runs.length;
    this.#comparison.update(runs);
    this.#list.runs = runs;
    await this.#compare();
  }

  async #compare() {
    const { runs, colours, missing } = this.#comparison;
    this.#list.draw();
    show(
      this.#missing,
      missing.map((name) => this.#absence(name)),
    );
    await this.#curves.set(
      runs.map((run) => ({ ...run, colour: lineColour(colours.get(run.name)) })),
    );
  }

  #tick(names, ticked) {
    this.#comparison.tick(names, ticked);
    this.#compare().catch(() => {}); // The next refresh meets the same error and reports it.
  }

  #absence(name) {
    return h(
      "p.finding.warning",
      h("strong", "No such run"),
      h("span", `“${name}” is deleted, misspelt or yet to be created, so it is not on the chart.`),
      h("button", { onclick: () => this.#tick([name], false) }, "Remove"),
    );
  }
}
