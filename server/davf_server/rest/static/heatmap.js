// Draws what /heatmap answers: cells, axes, starts and goals, with a colour bar and a tooltip.

import { h, placeTip, show } from "./dom.js";
import { number } from "./format.js";
import { themed } from "./theme.js";

// Viridis, by Nathaniel Smith, Stéfan van der Walt and Eric Firing (CC0), as in /values.png.
// prettier-ignore
const STOPS = [
  [68, 1, 84], [72, 36, 117], [65, 68, 135], [53, 95, 141], [42, 120, 142], [33, 145, 140],
  [34, 168, 132], [68, 191, 112], [122, 209, 81], [189, 223, 38], [253, 231, 37],
];
const MARGIN = { left: 58, right: 14, top: 8, bottom: 36 };
const STRIP_HEIGHT = 90;

export class HeatMap {
  #canvas = h("canvas", { role: "img" });
  #tip = h("div.tip.cell", { hidden: true });
  #box = h("div.plot", this.#canvas, this.#tip);
  #bar = h("span.colour-bar");
  #heat = null;
  #frame = null;

  constructor() {
    const key = (kind, label) => h("span", h(`span.swatch.${kind}`), label);
    const keys = [key("start", "start"), key("goal", "goal"), key("unvisited", "unvisited")];
    this.element = h("div.heat-map.drawing", this.#box, h("div.legend", this.#bar, keys));
    this.element.redraw = () => this.#draw();
    this.#canvas.onpointermove = (event) => this.#point(event.offsetX, event.offsetY);
    this.#canvas.onpointerleave = () => (this.#tip.hidden = true);
    new ResizeObserver(() => this.#draw()).observe(this.#box);
  }

  set(heat) {
    this.#heat = heat;
    const { low, high, field, table, x, y, cells } = heat;
    const clipped = cells.some((value) => value !== null && value < low);
    const least = `${clipped ? "≤ " : ""}${number(low)}`;
    const gradient = `linear-gradient(to right, ${STOPS.map((stop) => `rgb(${stop})`)})`;
    const units = h("span.muted", field === "value" ? table.units : field);
    show(this.#bar, units, least, h("i", { style: `background: ${gradient}` }), number(high));
    this.#canvas.ariaLabel = `The ${field} of table ${table.version}, by ${x.label} and ${y.label}`;
    this.#draw();
  }

  #draw() {
    const { clientWidth, clientHeight } = this.#box;
    if (!this.#heat || !clientWidth) return;
    this.#canvas.width = clientWidth * devicePixelRatio;
    this.#canvas.height = clientHeight * devicePixelRatio;
    const pen = this.#canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    const frame = (this.#frame = new Frame(this.#heat, clientWidth, clientHeight));
    drawCells(pen, this.#heat, frame);
    drawAxes(pen, this.#heat, frame);
    drawMarks(pen, this.#heat, frame);
  }

  #point(left, top) {
    const { x, y, cells, sources, sinks } = this.#heat;
    const [column, row] = this.#frame.cellAt(left, top);
    this.#tip.hidden = true;
    if (column < 0 || column >= x.cells || row < 0 || row >= y.cells) return;
    const index = row * x.cells + column;
    const roles = [sources.includes(index) && "start", sinks.includes(index) && "leads to a goal"];
    show(
      this.#tip,
      h("b", cells[index] === null ? "unvisited" : number(cells[index])),
      h("span.muted", [placeOf(this.#heat, column, row), ...roles].filter(Boolean).join(", ")),
    );
    placeTip(this.#tip, left, top);
  }
}

/** Where the cells lie on the canvas. */
class Frame {
  constructor({ x, y, grid }, fullWidth, fullHeight) {
    const roomX = fullWidth - MARGIN.left - MARGIN.right;
    const roomY = fullHeight - MARGIN.top - MARGIN.bottom;
    const side = Math.min(roomX / x.cells, roomY / y.cells);
    this.width = grid ? side * x.cells : roomX;
    this.height = grid ? side * y.cells : y.cells > 1 ? roomY : STRIP_HEIGHT;
    this.left = MARGIN.left + (roomX - this.width) / 2;
    this.top = MARGIN.top + (roomY - this.height) / 2;
    // A grid's rows run down the page, and a plane's y runs up it.
    this.originY = grid ? this.top : this.top + this.height;
    this.stepX = this.width / x.cells;
    this.stepY = ((grid ? 1 : -1) * this.height) / y.cells;
  }

  x = (column) => this.left + (column + 0.5) * this.stepX;
  y = (row) => this.originY + (row + 0.5) * this.stepY;
  cellAt = (left, top) =>
    [(left - this.left) / this.stepX, (top - this.originY) / this.stepY].map(Math.floor);
}

function drawCells(pen, { x, y, cells, low, high, scale }, frame) {
  const warp = scale === "log" ? Math.log : (value) => value;
  const span = warp(high) - warp(low);
  const image = new ImageData(x.cells, y.cells);
  cells.forEach((value, index) => {
    if (value === null) return;
    image.data.set(colourAt(span ? (warp(Math.max(value, low)) - warp(low)) / span : 0), 4 * index);
  });
  const pixels = new OffscreenCanvas(x.cells, y.cells);
  pixels.getContext("2d").putImageData(image, 0, 0);
  pen.fillStyle = themed("unvisited");
  pen.fillRect(frame.left, frame.top, frame.width, frame.height);
  pen.save();
  pen.transform(frame.stepX, 0, 0, frame.stepY, frame.left, frame.originY);
  pen.imageSmoothingEnabled = false;
  pen.drawImage(pixels, 0, 0);
  pen.restore();
}

function colourAt(share) {
  const place = share * (STOPS.length - 1);
  const below = Math.min(Math.floor(place), STOPS.length - 2);
  const mix = (channel, index) => channel + (place - below) * (STOPS[below + 1][index] - channel);
  return [...STOPS[below].map(mix), 255];
}

function drawAxes(pen, { x, y }, frame) {
  const bottom = frame.top + frame.height;
  Object.assign(pen, { font: `11px ${themed("font")}`, textBaseline: "middle" });
  Object.assign(pen, { fillStyle: themed("muted"), textAlign: "right" });
  for (const [cell, text] of y.label ? ticks(y, frame.height / 45) : []) {
    pen.fillText(text, frame.left - 6, frame.y(cell), MARGIN.left - 20);
  }
  pen.textAlign = "center";
  for (const [cell, text] of ticks(x, frame.width / 60)) {
    pen.fillText(text, frame.x(cell), bottom + 11, 56);
  }
  pen.fillText(x.label, frame.left + frame.width / 2, bottom + 28);
  pen.save();
  pen.translate(frame.left - MARGIN.left + 7, frame.top + frame.height / 2);
  pen.rotate(-Math.PI / 2);
  pen.fillText(y.label, 0, 0);
  pen.restore();
}

/** Returns about `most` round places along an axis, each as its cell and its text. */
function ticks(axis, most) {
  const round = (gap) => {
    const power = 10 ** Math.floor(Math.log10(gap));
    return power * [1, 2, 5, 10].find((factor) => factor * power >= gap);
  };
  const places = [];
  if (axis.whole) {
    const gap = round(Math.max(1, axis.cells / most));
    for (let cell = 0; cell < axis.cells; cell += gap)
      places.push([cell, `${wholeAt(axis, cell)}`]);
    return places;
  }
  const gap = round((axis.cells / most) * axis.step);
  for (let index = 0; index <= most; index++) {
    const value = (Math.ceil(axis.low / gap) + index) * gap;
    const cell = (value - axis.low) / axis.step;
    if (cell <= axis.cells) places.push([cell - 0.5, number(value)]);
  }
  return places;
}

function drawMarks(pen, { x, sources, sinks }, frame) {
  const crowded = sources.length + sinks.length > 20;
  const side = Math.min(frame.stepX, Math.abs(frame.stepY));
  const radius = Math.min(Math.max(0.3 * side, crowded ? 2 : 4.5), 9);
  Object.assign(pen, { strokeStyle: "#14171f", lineWidth: crowded ? 0.6 : 1.25 });
  const mark = (cells, colour, outline) => {
    pen.fillStyle = colour;
    for (const cell of cells) {
      pen.beginPath();
      outline(frame.x(cell % x.cells), frame.y(Math.floor(cell / x.cells)));
      pen.closePath();
      pen.fill();
      pen.stroke();
    }
  };
  mark(sources, "#fff", (left, top) => pen.arc(left, top, radius, 0, 2 * Math.PI));
  mark(sinks, themed("goal"), (left, top) => {
    for (const angle of [0, 0.5, 1, 1.5].map((turn) => turn * Math.PI)) {
      pen.lineTo(left + 1.3 * radius * Math.cos(angle), top + 1.3 * radius * Math.sin(angle));
    }
  });
}

const wholeAt = (axis, cell) => BigInt(axis.low) + BigInt(cell) * BigInt(axis.step);

function placeOf({ x, y, dimensions, grid }, column, row) {
  const text = (axis, cell) =>
    `${axis.label} ${axis.whole ? wholeAt(axis, cell) : number(axis.low + (cell + 0.5) * axis.step)}`;
  if (dimensions === 1)
    return grid ? `obs ${wholeAt(y, row) + wholeAt(x, column)}` : text(x, column);
  const parts = [text(x, column), text(y, row)];
  return (x.dimension < y.dimension ? parts : parts.reverse()).join(", ");
}
