// A line chart on uPlot, with a legend, a tooltip, and a zoom that survives new data.

import { h, placeTip, show, swatch } from "./dom.js";
import { brief, number } from "./format.js";
import { themed } from "./theme.js";

const FEW_POINTS = 2; // So short a line would be missed without its dots.
const LOG_SCALE = {
  distr: 3,
  range: (_, low, high) => (low > 0 ? [low / 1.15, high * 1.15] : [1, 10]),
};

export class Chart {
  #box = h("div.plot");
  #tip = h("div.tip", { hidden: true });
  #legend = h("div.legend");
  #empty = h("p.empty");
  #lines = [];
  #options = {};
  #plot = null;
  #builtFor = "";
  #zoomed = false;

  constructor() {
    this.element = h("div.chart.drawing", this.#box, this.#legend, this.#empty);
    this.element.redraw = () => this.#draw(true);
    new ResizeObserver(() => this.#draw()).observe(this.#box);
  }

  /**
   * Lines are {label, colour, x, y}, with x rising, and `raw` for a faint line behind y.
   * Options are {xLabel, logX, logY, empty}, the last being what to say if there are no points.
   */
  set(lines, options) {
    this.#lines = lines.filter((line) => line.x.length);
    this.#options = options;
    this.#empty.hidden = this.#lines.length > 0;
    show(this.#empty, options.empty);
    show(
      this.#legend,
      this.#lines.map(({ colour, label }) => h("span", swatch(colour), label)),
    );
    this.#draw();
  }

  #draw(anew = false) {
    const { logX, logY, xLabel } = this.#options;
    const size = { width: this.#box.clientWidth, height: this.#box.clientHeight };
    const strokes = this.#lines.flatMap((line) => [
      ...(line.raw ? [{ ...line, y: line.raw, faint: true }] : []),
      line,
    ]);
    const looks = strokes.map(({ colour, x }) => [colour, x.length <= FEW_POINTS]);
    const key = JSON.stringify([looks, logX, logY, xLabel]);
    if (anew || key !== this.#builtFor) {
      this.#plot?.destroy();
      this.#plot = null;
      this.#zoomed = false;
      this.#builtFor = key;
    }
    if (!strokes.length || !size.width) return;
    const plottable = (y) => (logY && y <= 0 ? null : y);
    const data = uPlot.join(strokes.map(({ x, y }) => [x, y.map(plottable)]));
    if (this.#plot) {
      this.#plot.setSize(size);
      if (!this.#zoomed) this.#plot.setData(data);
    } else {
      this.#plot = new uPlot({ ...size, ...this.#settings(strokes) }, data, this.#box);
      this.#plot.over.append(this.#tip);
      this.#plot.over.ondblclick = () => {
        this.#zoomed = false;
        this.#draw();
      };
    }
  }

  #settings(strokes) {
    const { logX, logY, xLabel } = this.#options;
    const font = `11px ${themed("font")}`;
    const axis = (log) => ({
      font,
      stroke: themed("muted"),
      grid: { stroke: themed("grid"), width: 1 },
      ticks: { show: false },
      values: (_, splits) => splits.map(brief),
      ...(log && { splits: logSplits, filter: (_, splits) => splits }),
    });
    const fromZero = (_, low, high) => [this.#zoomed ? low : 0, high];
    return {
      padding: [10, 16, 0, 0],
      legend: { show: false },
      cursor: { y: false, points: { show: false } },
      scales: {
        x: { time: false, range: fromZero, ...(logX && LOG_SCALE) },
        y: { ...(logY && LOG_SCALE) },
      },
      axes: [
        { ...axis(logX), size: 24, space: 70, label: xLabel, labelFont: font, labelSize: 16 },
        { ...axis(logY), size: 54 },
      ],
      series: [
        {},
        ...strokes.map(({ colour, faint, x }) => ({
          stroke: faint ? `${colour}40` : colour,
          width: faint ? 1 : 2,
          spanGaps: true,
          points: { show: x.length <= FEW_POINTS && !faint, size: 6, fill: colour },
        })),
      ],
      hooks: {
        setCursor: [(plot) => this.#point(plot)],
        setSelect: [(plot) => (this.#zoomed ||= plot.select.width > 0)],
      },
    };
  }

  /** Tells each line's nearest point, since two runs' episodes never end on the same step. */
  #point(plot) {
    const { left, top } = plot.cursor;
    this.#tip.hidden = true;
    if (left < 0 || !this.#tip.isConnected) return;
    const at = plot.posToVal(left, "x");
    const rows = this.#lines.map(({ label, colour, x, y, raw }) => {
      const gaps = x.map((value) => Math.abs(value - at));
      const index = gaps.reduce((best, gap, i) => (gap < gaps[best] ? i : best), 0);
      const value = (raw ?? y)[index];
      const where = h("span.muted", `at ${number(x[index])}`);
      return [swatch(colour), h("span", label), h("b", value == null ? "–" : number(value)), where];
    });
    show(this.#tip, rows.flat());
    placeTip(this.#tip, left, top);
  }
}

/** A few round numbers for a logarithmic axis, however much or little it spans. */
function logSplits(_plot, _axis, low, high) {
  const span = Math.log10(high / low);
  const digits = span < 0.8 ? [1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 8] : span < 3 ? [1, 2, 5] : [1];
  const splits = [];
  for (let power = Math.floor(Math.log10(low)); 10 ** power <= high; power += Math.ceil(span / 7)) {
    splits.push(...digits.map((digit) => digit * 10 ** power));
  }
  return splits.filter((value) => low <= value && value <= high);
}
