// One run: its counts, its diagnosis, its values and how they were made.

import { link } from "./address.js";
import { get, getAll, runPath } from "./api.js";
import { Chart } from "./chart.js";
import { Curves } from "./curves.js";
import { diffusionTable } from "./diffusions.js";
import { card, h, notice, show } from "./dom.js";
import { findingRows } from "./findings.js";
import { COUNTS, ago, count, number, settingsIn } from "./format.js";
import { lineColour } from "./theme.js";
import { Values } from "./values.js";

const RECENT_DIFFUSIONS = 10;

export class RunView {
  element = h("div");
  #page = null;

  constructor(name) {
    this.name = name;
  }

  async refresh() {
    try {
      const run = await get(runPath(this.name));
      if (this.#page?.id !== run.id) this.#page = new RunPage(run);
      await this.#page.update(run);
      if (!this.#page.element.parentNode) this.element.replaceChildren(this.#page.element);
    } catch (error) {
      if (error.status !== 404 && error.status !== 400) throw error;
      this.#page = null;
      const text = h("p", `No run is named “${this.name}”. It will appear here if it is created.`);
      show(this.element, notice("No such run", text, h("a", { href: "#/" }, "See all runs")));
    }
  }
}

/** Belongs to a run's id, so that nothing of a deleted run shows under a new one of its name. */
class RunPage {
  #settings = h("p");
  #config = h("p.config", { ariaLabel: "Config" });
  #counts = h("dl.counts");
  #findings = h("section.findings", { ariaLabel: "Diagnosis" });
  #curves = new Curves("Learning curve", "No episode has ended yet.");
  #growth = new Chart();
  #loss = new Chart();
  #lossCaption = h("span.muted");
  #diffusions = h("div.scroll");
  #values;
  #recent = [];
  #kept = [];
  #version = 0;

  constructor(run) {
    this.id = run.id;
    this.#values = new Values(run.name, () => this.#drawLoss());
    this.element = h(
      "div.stack",
      h("header.title", h("h1", run.name), this.#settings, this.#config),
      this.#counts,
      this.#findings,
      h(
        "div.panels",
        this.#values.element,
        this.#curves.element,
        card("Graph growth", [], this.#growth.element),
        card("GCN loss", [this.#lossCaption], this.#loss.element),
      ),
      card("Recent diffusions", [], this.#diffusions),
    );
  }

  async update(run) {
    const { status } = run;
    const path = runPath(run.name, "/diffusions");
    const [[curve], recent, kept] = await Promise.all([
      this.#curves.set([{ ...run, colour: lineColour(0) }]),
      get(path, { page_size: RECENT_DIFFUSIONS }),
      status.table_version === this.#version
        ? this.#kept
        : getAll(path, "diffusions", { kept_only: true }),
    ]);
    [this.#recent, this.#kept, this.#version] = [recent.diffusions, kept, status.table_version];
    show(this.#settings, settingsOf(run).map(setting));
    show(this.#config, settingsIn(run.config).map(setting));
    const figure = (label, text) => h("div", h("dt", label), h("dd", text));
    show(
      this.#counts,
      Object.entries(COUNTS).map(([key, label]) => figure(label, count(status[key]))),
      figure("A step pays", number(status.profile.step_reward)),
      figure("Last write", ago(status.written_at)),
    );
    show(this.#findings, findingRows(status));
    show(this.#diffusions, diffusionTable(this.#recent));
    this.#drawGrowth(curve, status);
    this.#values.offer(kept.map(({ table }) => table.version));
    this.#drawLoss();
  }

  #drawGrowth(curve, status) {
    const stretches = (curve?.transitions ?? []).map((transitions, index) => {
      return { transitions, nodes: curve.nodes[index], edges: curve.edges[index] };
    });
    const origin = { transitions: 0, nodes: 0, edges: 0 };
    const sizes = [origin, ...stretches, ...this.#kept.map(({ table }) => table), status];
    const bySteps = new Map(sizes.map((size) => [size.transitions, size]));
    const x = sizes.some(({ nodes }) => nodes) ? [...bySteps.keys()].sort((a, b) => a - b) : [];
    const lines = ["nodes", "edges"].map((label, index) => {
      const y = x.map((steps) => bySteps.get(steps)[label]);
      return { label, colour: lineColour(2 + 2 * index), x, y };
    });
    this.#growth.set(lines, { xLabel: "steps", yLabel: "Size", empty: "The graph is empty." });
  }

  /** Shows the loss of the table on the heat map or, if it has none, the latest loss. */
  #drawLoss() {
    const trained = [...this.#recent, ...this.#kept].filter((d) => d.table && d.losses.length);
    const shown = trained.find(({ table }) => table.version === this.#values.version) ?? trained[0];
    const y = shown?.losses ?? [];
    const line = { label: "loss", colour: lineColour(1), x: y.map((_, index) => index + 1), y };
    const empty = 'No network has been trained. Diffuse with method="gcn" to see its loss.';
    this.#loss.set([line], { xLabel: "epoch", yLabel: "Loss", empty });
    show(this.#lossCaption, shown ? `table ${shown.table.version}` : null);
  }
}

function settingsOf(run) {
  return Object.entries({
    ...(run.group && { group: h("a", { href: link({ filter: run.group }) }, run.group) }),
    observations: run.observation_space,
    actions: run.action_space,
    nodes: run.nodes,
    γ: run.gamma,
    ...(run.reset_every && { "reset every": `${count(run.reset_every)} episodes` }),
  });
}

const setting = ([label, value]) => h("span.setting", h("span.muted", `${label} `), value);
