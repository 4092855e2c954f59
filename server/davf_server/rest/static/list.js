// The table of runs, which can be filtered and sorted, and in which runs are ticked to compare.

import { address, link, remember } from "./address.js";
import { card, h, show } from "./dom.js";
import { findingTags } from "./findings.js";
import { COUNTS, ago, count, secondsSince, settingsIn } from "./format.js";
import { lineColour } from "./theme.js";

const MOST_ROWS = 200;
const ACTIVE_SECONDS = 10;
const NUMBERS = { ...COUNTS, written_at: "Last write" };
const alphabet = new Intl.Collator("en", { numeric: true });

export class RunList {
  runs = [];
  #rows = new Map();
  #filter = h("input", {
    type: "search",
    placeholder: "Name, group or config",
    ariaLabel: "Filter",
  });
  #head = h("tr");
  #body = h("tbody");
  #table = h("table.runs", h("thead", this.#head), this.#body);
  #footnote = h("p.footnote");
  element = card("Runs", [this.#filter], h("div.scroll", this.#table), this.#footnote);

  /** `onTick(names, ticked)` hears which runs the user adds to the comparison or takes from it. */
  constructor(comparison, onTick) {
    Object.assign(this, { comparison, onTick });
    this.#filter.value = address().get("filter");
    this.#filter.oninput = () => this.#choose({ filter: this.#filter.value || null });
    const sorter = (sort, label) =>
      h("button", { value: sort, onclick: () => this.#choose({ sort }) }, label);
    this.#head.append(
      h("th", { ariaLabel: "Compare" }),
      h("th", sorter("name", "Run")),
      h("th.group", sorter("group", "Group")),
      h("th", "Diagnosis"),
      ...Object.entries(NUMBERS).map(([key, label]) => h("th.number", sorter(key, label))),
    );
  }

  draw() {
    const key = address().get("sort") ?? "name";
    const wanted = this.#filter.value.toLowerCase();
    const order = (a, b) =>
      key === "group" ? alphabet.compare(a.group, b.group) : b.status[key] - a.status[key];
    const runs = this.runs
      .map((run) => ({ ...run, settings: settingsIn(run.config).map((pair) => pair.join("=")) }))
      .filter((run) =>
        [run.name, run.group, ...run.settings].join("\n").toLowerCase().includes(wanted),
      )
      .sort((a, b) => order(a, b) || alphabet.compare(a.name, b.name));
    const listed = runs.slice(0, MOST_ROWS);
    const shared = (setting) => listed.every(({ settings }) => settings.includes(setting));
    const common = new Set(listed[0]?.settings.filter(shared));
    this.#rows = new Map(listed.map((run) => [run.name, this.#row(run, common)]));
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
    show(this.#footnote, runs.length ? beyond : "No run's name, group or config contains that.");
    this.#footnote.hidden = runs.length > 0 && runs.length === rows.length;
  }

  #choose(changes) {
    remember(changes);
    this.draw();
  }

  #row({ name, group, settings, status }, common) {
    const row = this.#rows.get(name) ?? this.#newRow(name);
    const [tick, title, grouping, diagnosis, ...numbers] = row.children;
    const { colours } = this.comparison;
    tick.firstChild.checked = colours.has(name);
    tick.firstChild.style.accentColor = lineColour(colours.get(name) ?? 0);
    const button = {
      title: "Tick or untick the whole group",
      onclick: () => this.#tickGroup(group),
    };
    show(grouping, group ? h("button", button, group) : null);
    show(diagnosis, findingTags(status));
    const own = settings.filter((setting) => !common.has(setting));
    show(title.lastChild, own.join("  "));
    const texts = [...Object.keys(COUNTS).map((key) => count(status[key])), ago(status.written_at)];
    numbers.forEach((cell, index) => show(cell, texts[index]));
    numbers.at(-1).classList.toggle("active", secondsSince(status.written_at) < ACTIVE_SECONDS);
    return row;
  }

  #newRow(name) {
    const box = h("input", { type: "checkbox", ariaLabel: `Compare ${name}` });
    box.onchange = () => this.onTick([name], box.checked);
    const title = h("td.name", h("a", { href: link({ run: name }) }, name), h("div.config"));
    const numbers = Object.keys(NUMBERS).map(() => h("td.number"));
    return h("tr", h("td", box), title, h("td.group"), h("td"), numbers);
  }

  #tickGroup(group) {
    const names = this.runs.filter((run) => run.group === group).map(({ name }) => name);
    this.onTick(names, !names.every((name) => this.comparison.colours.has(name)));
  }
}
