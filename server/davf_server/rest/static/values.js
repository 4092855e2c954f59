// The heat map's card: which table it shows, along which dimensions, and its downloads.

import { download, get, runPath } from "./api.js";
import { card, choice, h, labelled, show, toggle } from "./dom.js";
import { count } from "./format.js";
import { HeatMap } from "./heatmap.js";
import { Route } from "./route.js";

const FRAME_MS = 250;

const pause = (ms) => new Promise((resume) => setTimeout(resume, ms));

export class Values {
  #map = new HeatMap((cell) => this.#route.pick(cell));
  #route;
  #versions = [];
  /** The version that the user chose; null follows the latest. */
  #pinned = null;
  #query = {};
  #heat = null;
  #loaded = "";
  #loading = null;
  /** Stands for the playback under way, so that an earlier one knows that it was stopped. */
  #playback = null;
  #error = null;

  #slider = h("input", { type: "range", min: 0, ariaLabel: "Table version" });
  #play = h("button.play", { type: "button", onclick: () => this.#togglePlay() }, "Play");
  #caption = h("p.caption");
  #problem = h("p.refused", { role: "alert", hidden: true });
  #field = choice({ value: "Value", potential: "Potential" }, (field) => this.#ask({ field }));
  #log = toggle("Log", (log) => this.#ask({ scale: log ? "log" : "linear" }));
  #x = dimensionList("x", (x) => this.#turn(x, this.#heat.y.dimension));
  #y = dimensionList("y", (y) => this.#turn(this.#heat.x.dimension, y));
  #columns = columnsInput((columns) => this.#ask({ columns }));

  constructor(name, onShow) {
    this.name = name;
    this.onShow = onShow;
    this.#route = new Route(name, (ends, cells) => this.#map.setRoute(ends, cells));
    this.#slider.oninput = () => {
      this.#setPlayback(null);
      this.#goTo(this.#slider.valueAsNumber);
    };
    const saves = ["csv", "npz", "png"].map((format) =>
      h("button", { type: "button", onclick: () => this.#save(format) }, format.toUpperCase()),
    );
    this.element = card(
      "Values",
      [this.#columns, this.#x, this.#y, this.#log, this.#field],
      this.#map.element,
      this.#route.element,
      h("div.timeline", this.#play, this.#slider),
      h("footer", this.#caption, h("div.controls", saves)),
      this.#problem,
      h("p.empty", "No table yet. The first diffusion will appear here."),
    );
    this.element.classList.add("values", "blank");
  }

  /** The version on show. */
  get version() {
    return this.#heat?.table.version;
  }

  /** Takes the versions that the server has just said it stores. */
  offer(versions) {
    if (this.#error?.offline) this.#complain(null);
    this.#versions = versions.toSorted((a, b) => a - b);
    this.#slider.max = Math.max(0, versions.length - 1);
    this.#slider.disabled = this.#play.disabled = versions.length < 2;
    if (versions.length) this.#load();
  }

  get #index() {
    const index = this.#versions.findIndex((version) => version >= (this.#pinned ?? Infinity));
    return index < 0 ? this.#versions.length - 1 : index;
  }

  #goTo(index) {
    this.#pinned = index < this.#versions.length - 1 ? this.#versions[index] : null;
    // An early table may vary along other dimensions, and the picture must not turn.
    if (this.#heat.dimensions > 1) this.#turn(this.#heat.x.dimension, this.#heat.y.dimension);
    return this.#load();
  }

  #turn(x, y) {
    const swapped = { x: this.#heat.y.dimension, y: this.#heat.x.dimension };
    this.#ask(x === y ? swapped : { x, y });
  }

  #ask(changes) {
    Object.assign(this.#query, changes);
    this.#load();
  }

  #setPlayback(playback) {
    this.#playback = playback;
    this.#play.textContent = playback ? "Pause" : "Play";
  }

  async #togglePlay() {
    const mine = this.#playback ? null : Symbol();
    this.#setPlayback(mine);
    let index = this.#pinned === null ? 0 : this.#index;
    while (mine && mine === this.#playback && this.element.isConnected) {
      const before = String(this.#heat.cells);
      await this.#goTo(index);
      // A table that looks like the one before it takes no time.
      if (!index || String(this.#heat.cells) !== before) await pause(FRAME_MS);
      index = this.#index + 1;
      if (this.#pinned === null && mine === this.#playback) this.#setPlayback(null);
    }
  }

  /** Fetches one picture at a time, so that a drag skips what it has already passed. */
  #load() {
    this.#slider.value = this.#index;
    return (this.#loading ??= this.#catchUp().finally(() => (this.#loading = null)));
  }

  async #catchUp() {
    for (;;) {
      const query = { ...this.#query, version: this.#versions[this.#index] };
      if (JSON.stringify(query) === this.#loaded) return;
      const heat = await this.#attempt(get(runPath(this.name, "/heatmap"), query));
      if (!heat) return;
      this.#loaded = JSON.stringify(query);
      this.#show(heat);
    }
  }

  #show(heat) {
    const { table, labels, x, y } = (this.#heat = heat);
    this.element.classList.remove("blank");
    this.#route.follow(heat);
    this.#map.set(heat);
    this.#field.press(heat.field);
    this.#log.ariaPressed = heat.scale === "log";
    this.#x.offer(labels, x.dimension);
    this.#y.offer(labels, y.dimension);
    this.#columns.offer(labels.length === 1 && heat.grid, x.cells);
    const facts = `${table.method} on ${table.signal} · after ${count(table.transitions)} steps`;
    show(this.#caption, h("strong", `Table ${count(table.version)}`), h("span.muted", facts));
    this.onShow();
  }

  #save(format) {
    const { name, version } = this;
    const [route, query] =
      format === "png" ? ["/values.png", this.#query] : ["/values", { format }];
    const filename = `${name}-${version}.${format}`;
    this.#attempt(download(runPath(name, route), { ...query, version }, filename));
  }

  async #attempt(request) {
    try {
      const answer = await request;
      this.#complain(null);
      return answer;
    } catch (error) {
      this.#complain(error);
    }
  }

  #complain(error) {
    this.#error = error;
    this.#problem.hidden = !error;
    show(this.#problem, error?.message);
  }
}

function dimensionList(text, onChange) {
  const list = h("select", { ariaLabel: text, onchange: () => onChange(list.selectedIndex) });
  const label = labelled(text, list);
  label.offer = (names, chosen) => {
    label.hidden = names.length < 2;
    if (list.length !== names.length)
      list.replaceChildren(...names.map((name) => h("option", name)));
    list.selectedIndex = chosen;
  };
  return label;
}

function columnsInput(onChange) {
  const input = h("input", { type: "number", min: 1, max: 512, required: true });
  input.onchange = () => input.reportValidity() && onChange(input.valueAsNumber);
  const label = labelled("Columns", input);
  label.offer = (applies, value) => {
    label.hidden = !applies;
    if (input !== document.activeElement) input.value = value;
  };
  return label;
}
