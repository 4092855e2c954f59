// Shows what /heatmap answers, with a colour bar and a tooltip.

import { h, show } from "./dom.js";
import { number } from "./format.js";
import { Frame, STOPS, paint, wholeAt } from "./paint.js";
import { Pointer } from "./pointer.js";

export class HeatMap {
  #canvas = h("canvas");
  #ring = h("div.ring");
  #box = h("div.plot", { role: "application" }, this.#canvas, this.#ring);
  #pointer = new Pointer(
    this.#box,
    (left, top) => this.#describe(left, top),
    (at, across, down) => this.#step(at, across, down),
  );
  #bar = h("span.colour-bar");
  #heat = null;
  #frame = null;
  #route = { ends: [], cells: [] };

  /** `onPick` hears of each cell that is clicked, tapped, or chosen with Enter or Space. */
  constructor(onPick) {
    const key = (kind, label) => h("span", h(`span.swatch.${kind}`), label);
    const keys = [key("start", "start"), key("goal", "goal"), key("unvisited", "unvisited")];
    this.element = h("div.heat-map.drawing", this.#box, h("div.legend", this.#bar, keys));
    this.element.redraw = () => this.#draw();
    const pick = () => {
      const cell = this.#pointer.at && this.#frame.cellAt(...this.#pointer.at);
      if (cell !== null) onPick(cell);
    };
    this.#box.onclick = pick;
    this.#box.onkeydown = (event) => {
      if (event.key !== "Enter" && event.key !== " ") return;
      event.preventDefault();
      pick();
    };
    new ResizeObserver(() => this.#draw()).observe(this.#box);
  }

  set(heat) {
    this.#heat = heat;
    const { low, high, field, table, x, y, cells, ends } = heat;
    const clipped = cells.some((value, i) => value !== null && value < low && !ends.includes(i));
    const least = `${clipped ? "≤ " : ""}${number(low)}`;
    const gradient = `linear-gradient(to right, ${STOPS.map((stop) => `rgb(${stop})`)})`;
    const units = h("span.muted", field === "value" ? table.units : field);
    show(this.#bar, units, least, h("i", { style: `background: ${gradient}` }), number(high));
    const about = `The ${field} of table ${table.version}, by ${x.label} and ${y.label}`;
    this.#box.ariaLabel = `${about}. The arrow keys read it, and Enter picks a cell`;
    this.#draw();
  }

  setRoute(ends, cells) {
    this.#route = { ends, cells };
    this.#draw();
  }

  #draw() {
    const { clientWidth, clientHeight } = this.#box;
    if (!this.#heat || !clientWidth) return;
    this.#canvas.width = clientWidth * devicePixelRatio;
    this.#canvas.height = clientHeight * devicePixelRatio;
    const pen = this.#canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    this.#frame = new Frame(this.#heat, clientWidth, clientHeight);
    paint(pen, this.#heat, this.#route, this.#frame);
    this.#pointer.refresh();
  }

  /** The keyboard begins at a start. */
  #step(at, across, down) {
    const frame = this.#frame;
    const cell = at && frame.cellAt(...at);
    if (cell === null) return frame.centre(this.#heat.sources[0] ?? 0);
    return frame.centre(frame.beside(cell, across, down));
  }

  #describe(left, top) {
    const cell = this.#frame?.cellAt(left, top) ?? null;
    if (cell === null) return null;
    const { cells, sources, sinks, goals, ends } = this.#heat;
    const [x, y] = this.#frame.centre(cell);
    const [width, height] = [this.#frame.stepX, Math.abs(this.#frame.stepY)];
    this.#ring.style = `left: ${x}px; top: ${y}px; width: ${width}px; height: ${height}px`;
    const roles = [
      sources.includes(cell) && "start",
      goals.includes(cell) ? "goal" : sinks.includes(cell) && "leads to a goal",
      ends.includes(cell) && "with nothing more to come",
    ];
    return [
      h("b", cells[cell] === null ? "unvisited" : number(cells[cell])),
      h("span.muted", [placeOf(this.#heat, cell), ...roles].filter(Boolean).join(", ")),
    ];
  }
}

function placeOf({ x, y, dimensions, labels, grid }, index) {
  const [column, row] = [index % x.cells, Math.floor(index / x.cells)];
  const text = (axis, cell) =>
    `${axis.label} ${axis.whole ? wholeAt(axis, cell) : number(axis.low + (cell + 0.5) * axis.step)}`;
  if (dimensions === 1)
    return grid ? `${labels[0]} ${wholeAt(y, row) + wholeAt(x, column)}` : text(x, column);
  const parts = [text(x, column), text(y, row)];
  return (x.dimension < y.dimension ? parts : parts.reverse()).join(", ");
}
