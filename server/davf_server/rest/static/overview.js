// Every run in one table, and the chosen ones on one chart.

import { getAll } from "./api.js";
import { Curves } from "./curves.js";
import { card, h, notice, show } from "./dom.js";
import { findingTags } from "./findings.js";
import { COUNTS, ago, count, secondsSince } from "./format.js";
import { lineColour } from "./theme.js";

const COMPARED_AT_FIRST = 6;
const MOST_ROWS = 200;
const ACTIVE_SECONDS = 10;
const byName = new Intl.Collator("en", { numeric: true });

export class Overview {
  element = h("div.stack");
  #runs = [];
  #rows = new Map();
  #colours = new Map();
  /** The names that the user chose to compare; until then null, which means the newest. */
  #chosen;
  #order = "name";
  #curves = new Curves("Learning curves", "Tick a run that has finished an episode.");
  #filter = h("input", { type: "search", placeholder: "Filter by name", ariaLabel: "Filter" });
  #head = h("tr");
  #body = h("tbody");
  #footnote = h("p.footnote");
  #list = card(
    "Runs",
    [this.#filter],
    h("div.scroll", h("table.runs", h("thead", this.#head), this.#body)),
    this.#footnote,
  );
  #welcome = notice(
    "No runs yet",
    h("p", "Set DAVF_ADDRESS to the gRPC address that davf-server printed, then start an agent:"),
    h("pre", "davf-agent train"),
    h("p", "Or wrap your own environment. Its run will appear here at once."),
    h("pre", "env = davf.wrappers.ShapeReward(env)"),
  );

  constructor(query) {
    this.#chosen = query.has("compare") ? new Set(query.getAll("compare")) : null;
    this.#filter.oninput = () => this.#drawList();
    this.element.append(this.#welcome, this.#curves.element, this.#list);
    const sorter = (key, label) =>
      h("button", { value: key, onclick: () => this.#sort(key) }, label);
    this.#head.append(
      h("th", { ariaLabel: "Compare" }),
      h("th", sorter("name", "Run")),
      h("th", "Diagnosis"),
      ...Object.entries({ ...COUNTS, written_at: "Last write" }).map(([key, label]) =>
        h("th.number", sorter(key, label)),
      ),
    );
  }

  async refresh() {
    this.#runs = await getAll("v1/runs", "runs");
    const none = !this.#runs.length;
    this.#welcome.hidden = !none;
    this.#curves.element.hidden = this.#list.hidden = none;
    await this.#compare();
  }

  async #compare() {
    const newest = this.#runs.toSorted((a, b) => a.created_at - b.created_at);
    const runs = this.#chosen
      ? newest.filter((run) => this.#chosen.has(run.name))
      : newest.slice(-COMPARED_AT_FIRST);
    // A run keeps its colour for as long as it stays on the chart.
    const colours = new Map(runs.map(({ name }) => [name, this.#colours.get(name)]));
    for (const { name } of runs) {
      const taken = [...colours.values()];
      colours.set(name, colours.get(name) ?? taken.findIndex((_, index) => !taken.includes(index)));
    }
    this.#colours = colours;
    this.#drawList();
    await this.#curves.set(
      runs.map((run) => ({ ...run, colour: lineColour(colours.get(run.name)) })),
    );
  }

  #tick(name, ticked) {
    this.#chosen ??= new Set(this.#colours.keys());
    this.#chosen[ticked ? "add" : "delete"](name);
    const query = new URLSearchParams([...this.#chosen].map((name) => ["compare", name]));
    history.replaceState(null, "", `#/?${query}`);
    this.#compare().catch(() => {}); // The next refresh meets the same error and reports it.
  }

  #sort(key) {
    this.#order = key;
    this.#drawList();
  }

  #drawList() {
    const key = this.#order;
    const wanted = this.#filter.value.toLowerCase();
    const runs = this.#runs
      .filter((run) => run.name.toLowerCase().includes(wanted))
      .sort((a, b) => b.status[key] - a.status[key] || byName.compare(a.name, b.name));
    this.#rows = new Map(runs.slice(0, MOST_ROWS).map((run) => [run.name, this.#row(run)]));
    // Moving a row would take the focus and a half-made click from it.
    const rows = [...this.#rows.values()];
    const shown = this.#body.children;
    if (rows.length !== shown.length || rows.some((row, index) => row !== shown[index])) {
      this.#body.replaceChildren(...rows);
    }
    for (const button of this.#head.querySelectorAll("button")) {
      button.ariaPressed = button.value === key;
    }
    const beyond = `${count(runs.length - rows.length)} more. Filter or sort to find them.`;
    show(this.#footnote, runs.length ? beyond : "No run's name contains that.");
    this.#footnote.hidden = runs.length > 0 && runs.length === rows.length;
  }

  #row({ name, status }) {
    const row = this.#rows.get(name) ?? this.#newRow(name);
    const [tick, , diagnosis, ...numbers] = row.children;
    tick.firstChild.checked = this.#colours.has(name);
    tick.firstChild.style.accentColor = lineColour(this.#colours.get(name) ?? 0);
    show(diagnosis, findingTags(status.findings));
    const texts = [...Object.keys(COUNTS).map((key) => count(status[key])), ago(status.written_at)];
    numbers.forEach((cell, index) => show(cell, texts[index]));
    numbers.at(-1).classList.toggle("active", secondsSince(status.written_at) < ACTIVE_SECONDS);
    return row;
  }

  #newRow(name) {
    const box = h("input", { type: "checkbox", ariaLabel: `Compare ${name}` });
    box.onchange = () => this.#tick(name, box.checked);
    const link = h("a", { href: `#/?${new URLSearchParams({ run: name })}` }, name);
    const numbers = [...Object.keys(COUNTS), "written_at"].map(() => h("td.number"));
    return h("tr", h("td", box), h("td.name", link), h("td"), numbers);
  }
}
