// The heat map's card: which table it shows, along which dimensions, and its downloads.

import { download, get, runPath } from "./api.js";
import { card, choice, h, labelled, show, toggle } from "./dom.js";
import { count } from "./format.js";
import { HeatMap } from "./heatmap.js";

const FRAME_MS = 250;

export class Values {
  #map = new HeatMap();
  #versions = [];
  /** The version that the user chose; null follows the latest. */
  #pinned = null;
  #query = {};
  #heat = null;
  #loaded = "";
  #loading = null;
  /** Stands for the playback under way, so that an earlier one knows that it was stopped. */
  #playback = null;

  #slider = h("input", { type: "range", min: 0, ariaLabel: "Table version" });
  #play = h("button.play", { type: "button", onclick: () => this.#togglePlay() }, "Play");
  #caption = h("p.caption");
  #problem = h("p.refused", { role: "alert", hidden: true });
  #field = choice({ value: "Value", potential: "Potential" }, (field) => this.#ask({ field }));
  #log = toggle("Log", (log) => this.#ask({ scale: log ? "log" : "linear" }));
  #x = this.#numberInput("x", 0, (x) => this.#turn(x, this.#heat.y.dimension));
  #y = this.#numberInput("y", 0, (y) => this.#turn(this.#heat.x.dimension, y));
  #columns = this.#numberInput("Columns", 1, (columns) => this.#ask({ columns }));

  constructor(name, onShow) {
    this.name = name;
    this.onShow = onShow;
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

  /** Takes the versions that the server still stores. */
  offer(versions) {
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
      await Promise.all([this.#goTo(index), new Promise((resume) => setTimeout(resume, FRAME_MS))]);
      index = this.#index + 1;
      if (this.#pinned === null) this.#setPlayback(null);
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
    const { table, dimensions, x, y } = (this.#heat = heat);
    this.element.classList.remove("blank");
    this.#map.set(heat);
    this.#field.press(heat.field);
    this.#log.ariaPressed = heat.scale === "log";
    this.#x.offer(dimensions > 1, x.dimension, dimensions - 1);
    this.#y.offer(dimensions > 1, y.dimension, dimensions - 1);
    this.#columns.offer(dimensions === 1 && heat.grid, x.cells, 512);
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
      this.#problem.hidden = true;
      return answer;
    } catch (error) {
      this.#problem.hidden = false;
      show(this.#problem, error.message);
    }
  }

  #numberInput(text, min, onChange) {
    const input = h("input", { type: "number", min, required: true });
    input.onchange = () => input.reportValidity() && onChange(input.valueAsNumber);
    const label = labelled(text, input);
    label.offer = (applies, value, max) => {
      label.hidden = !applies;
      input.max = max;
      if (input !== document.activeElement) input.value = value;
    };
    return label;
  }
}
