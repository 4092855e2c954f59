// Paints a heat map on a canvas: cells, axes, starts, goals and a route.

import { number } from "./format.js";
import { themed } from "./theme.js";

// Viridis, by Nathaniel Smith, Stéfan van der Walt and Eric Firing (CC0), as in /values.png.
// prettier-ignore
export const STOPS = [
  [68, 1, 84], [72, 36, 117], [65, 68, 135], [53, 95, 141], [42, 120, 142], [33, 145, 140],
  [34, 168, 132], [68, 191, 112], [122, 209, 81], [189, 223, 38], [253, 231, 37],
];
const MARGIN = { left: 58, right: 14, top: 8, bottom: 36 };
const STRIP_HEIGHT = 90;
const END_RADIUS = 6;

/** Where the cells lie on the canvas. */
export class Frame {
  constructor({ x, y, grid }, fullWidth, fullHeight) {
    const roomX = fullWidth - MARGIN.left - MARGIN.right;
    const roomY = fullHeight - MARGIN.top - MARGIN.bottom;
    [this.columns, this.rows] = [x.cells, y.cells];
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
  centre = (cell) => [this.x(cell % this.columns), this.y(Math.floor(cell / this.columns))];

  /** Returns the index of the cell at a place, or null. */
  cellAt(left, top) {
    const column = Math.floor((left - this.left) / this.stepX);
    const row = Math.floor((top - this.originY) / this.stepY);
    const inside = column >= 0 && column < this.columns && row >= 0 && row < this.rows;
    return inside ? row * this.columns + column : null;
  }

  /** Returns the cell so many to the right of another and below it, stopping at the edges. */
  beside(cell, across, down) {
    const within = (place, count) => Math.max(0, Math.min(place, count - 1));
    const row = Math.floor(cell / this.columns) + down * Math.sign(this.stepY);
    return (
      within(row, this.rows) * this.columns + within((cell % this.columns) + across, this.columns)
    );
  }
}

export function paint(pen, heat, route, frame) {
  drawCells(pen, heat, frame);
  drawAxes(pen, heat, frame);
  drawMarks(pen, heat, frame);
  drawRoute(pen, route, frame);
}

function drawCells(pen, { x, y, cells, ends, low, high, scale }, frame) {
  const warp = scale === "log" ? Math.log : (value) => value;
  const span = warp(high) - warp(low);
  const image = new ImageData(x.cells, y.cells);
  cells.forEach((value, index) => {
    if (value === null) return;
    image.data.set(colourAt(span ? (warp(Math.max(value, low)) - warp(low)) / span : 0), 4 * index);
  });
  for (const index of ends) image.data.set(colourAt(1), 4 * index);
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

function drawMarks(pen, { sources, goals }, frame) {
  const crowded = sources.length + goals.length > 20;
  const side = Math.min(frame.stepX, Math.abs(frame.stepY));
  const radius = Math.min(Math.max(0.3 * side, crowded ? 2 : 4.5), 9);
  Object.assign(pen, { strokeStyle: "#14171f", lineWidth: crowded ? 0.6 : 1.25 });
  const mark = (cells, colour, outline) => {
    pen.fillStyle = colour;
    for (const cell of cells) {
      pen.beginPath();
      outline(...frame.centre(cell));
      pen.closePath();
      pen.fill();
      pen.stroke();
    }
  };
  mark(sources, "#fff", (left, top) => pen.arc(left, top, radius, 0, 2 * Math.PI));
  mark(goals, themed("goal"), (left, top) => {
    for (const angle of [0, 0.5, 1, 1.5].map((turn) => turn * Math.PI)) {
      pen.lineTo(left + 1.3 * radius * Math.cos(angle), top + 1.3 * radius * Math.sin(angle));
    }
  });
}

function drawRoute(pen, { ends, cells }, frame) {
  Object.assign(pen, { lineJoin: "round", lineCap: "round" });
  pen.beginPath();
  for (const cell of cells) pen.lineTo(...frame.centre(cell));
  for (const [left, top] of ends.map(frame.centre)) {
    pen.moveTo(left + END_RADIUS, top);
    pen.arc(left, top, END_RADIUS, 0, 2 * Math.PI);
  }
  // A dark edge keeps it clear of any colour beneath.
  Object.assign(pen, { strokeStyle: "#14171f", lineWidth: 5.5 }).stroke();
  Object.assign(pen, { strokeStyle: themed("route"), lineWidth: 3 }).stroke();
}

export const wholeAt = (axis, cell) => BigInt(axis.low) + BigInt(cell) * BigInt(axis.step);
