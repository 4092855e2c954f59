// The route between two cells that the user picks on a heat map.

import { get, runPath } from "./api.js";
import { h, show } from "./dom.js";
import { count } from "./format.js";

export class Route {
  #words = h("span", { role: "status" });
  #clear = h("button", { type: "button", onclick: () => this.#set([]) }, "Clear");
  element = h("p.route", this.#words, this.#clear);
  /** No cell, the start, or the start and the goal. A new array stands for a new question. */
  #ends = [];
  #plane = "";
  #query = {};

  /** `onChange(ends, cells)` hears what to draw. */
  constructor(name, onChange) {
    Object.assign(this, { name, onChange });
  }

  /** Takes the heat map on show. A cell's number means another place once its axes change. */
  follow({ table, dimensions, grid, x, y }) {
    const axes = dimensions > 1 ? { x: x.dimension, y: y.dimension } : grid && { columns: x.cells };
    this.#query = { ...axes, version: table.version };
    const plane = JSON.stringify([x, y]);
    if (plane !== this.#plane) this.#set([]);
    this.#plane = plane;
  }

  async pick(cell) {
    if (this.#ends.length !== 1) return this.#set([cell]);
    const ends = [this.#ends[0], cell];
    this.#set(ends);
    const query = { ...this.#query, start: ends[0], goal: ends[1] };
    const { steps, cells, message } = await get(runPath(this.name, "/heatmap/route"), query).catch(
      (error) => error,
    );
    if (ends !== this.#ends) return;
    const whole = Math.round(steps);
    show(this.#words, message || `About ${count(whole)} ${whole === 1 ? "step" : "steps"}.`);
    this.onChange(ends, cells ?? []);
  }

  #set(ends) {
    this.#ends = ends;
    this.#clear.hidden = !ends.length;
    const prompts = [
      "Pick two cells to see the route between them.",
      "Now pick the goal.",
      "Planning…",
    ];
    show(this.#words, prompts[ends.length]);
    this.onChange(ends, []);
  }
}
