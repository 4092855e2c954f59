// A line chart on uPlot, with bands, a legend, a tooltip, and a zoom that follows new data.

import { h, show, swatch } from "./dom.js";
import { brief, number } from "./format.js";
import { logRange, logScale, logSplits } from "./logarithm.js";
import { Pointer } from "./pointer.js";
import { themed } from "./theme.js";

const FEW_POINTS = 2; // So short a line would be missed without its dots.
const KEY_STEPS = 48;

/** Of a band's edges, which must show a lone spike, and may lie one on the other. */
const opacityOf = ({ low, high }) => (low.some((value, i) => value !== high[i]) ? "58" : "24");

export class Chart {
  #box = h("div.plot", { role: "application" });
  #pointer = new Pointer(
    this.#box,
    (left, top) => this.#describe(left, top),
    (at, across) => this.#step(at, across),
  );
  #legend = h("div.legend");
  #empty = h("p.empty");
  #reset = h("button.reset", { hidden: true, onclick: () => this.#zoomTo(null) }, "Reset zoom");
  #lines = [];
  #options = {};
  #plot = null;
  #builtFor = "";

  /** `zoom` is the [low, high] of x to begin with, and `onZoom` hears of each new one, or null. */
  constructor(zoom = null, onZoom = () => {}) {
    Object.assign(this, { zoom, onZoom });
    this.element = h("div.chart.drawing", this.#box, this.#reset, this.#legend, this.#empty);
    this.element.redraw = () => this.#draw(true);
    this.#box.ondblclick = () => this.#zoomTo(null);
    new ResizeObserver(() => this.#draw()).observe(this.#box);
  }

  /**
   * Lines are {label, colour, x, y}, with x rising. They may have a band from `low` to `high`,
   * a `key` for the legend, and a `tell` that gives a point's [number, remark] for the tooltip.
   * Options are {xLabel, yLabel, logX, logY, empty}, the last being what to say without points.
   */
  set(lines, options) {
    this.#lines = lines.filter((line) => line.x.length);
    this.#options = options;
    this.#box.ariaLabel = `${options.yLabel} against ${options.xLabel}. The arrow keys read it`;
    this.#box.inert = !this.#lines.length;
    this.#empty.hidden = this.#lines.length > 0;
    show(this.#empty, options.empty);
    const entry = ({ colour, label, key }) => h("span", swatch(colour), h("span", label, key));
    show(this.#legend, this.#lines.map(entry));
    this.#draw();
  }

  #zoomTo(zoom) {
    this.zoom = zoom;
    this.onZoom(zoom);
    this.#draw();
  }

  #draw(anew = false) {
    const { logX, logY, xLabel } = this.#options;
    const size = { width: this.#box.clientWidth, height: this.#box.clientHeight };
    const strokes = [
      ...this.#lines.flatMap((line) =>
        line.low ? [line.high, line.low].map((y) => ({ ...line, y, edge: opacityOf(line) })) : [],
      ),
      ...this.#lines,
    ];
    const scales = {
      x: logX && logScale(this.#lines.flatMap(({ x }) => x)),
      y: logY && logScale(this.#lines.flatMap(({ y, low, high }) => (low ? [...low, ...high] : y))),
    };
    const looks = strokes.map(({ colour, edge, x }) => [colour, edge, x.length <= FEW_POINTS]);
    const key = JSON.stringify([looks, scales, xLabel]);
    if (anew || key !== this.#builtFor) {
      this.#plot?.destroy();
      this.#plot = null;
      this.#builtFor = key;
    }
    this.#reset.hidden = !this.zoom;
    if (strokes.length && size.width) {
      const data = uPlot.join(strokes.map(({ x, y }) => [x, y]));
      this.#plot ??= new uPlot({ ...size, ...this.#settings(strokes, scales) }, data, this.#box);
      this.#plot.setSize(size);
      this.#plot.setData(data);
    }
    queueMicrotask(() => this.#pointer.refresh()); // That is when uPlot has laid itself out.
  }

  #settings(strokes, { x, y }) {
    const font = `11px ${themed("font")}`;
    const axis = (log, count) => ({
      font,
      stroke: themed("muted"),
      grid: { stroke: themed("grid"), width: 1 },
      ticks: { show: false },
      values: (_, splits) => splits.map(brief),
      ...(log && {
        splits: (plot, _, low, high) => logSplits(log, low, high, Math.ceil(count(plot))),
        filter: (_, splits) => splits,
      }),
    });
    const across = axis(x, (plot) => plot.width / 110);
    const edges = strokes.filter(({ edge }) => edge);
    return {
      padding: [10, 16, 0, 0],
      legend: { show: false },
      cursor: { y: false, points: { show: false }, drag: { setScale: false, dist: 4 } },
      scales: {
        x: {
          ...x,
          time: false,
          range: (_, low, high) => this.zoom ?? (x ? logRange(x, low, high) : [0, high]),
        },
        y: y ? { ...y, range: (_, low, high) => logRange(y, low ?? 0, high ?? 0) } : {},
      },
      axes: [
        {
          ...across,
          size: 24,
          space: 70,
          label: this.#options.xLabel,
          labelFont: font,
          labelSize: 16,
        },
        { ...axis(y, (plot) => plot.height / 45), size: 54 },
      ],
      series: [
        {},
        ...strokes.map(({ colour, edge, x }) => ({
          stroke: edge ? `${colour}${edge}` : colour,
          width: edge ? 1 : 2,
          spanGaps: true,
          points: { show: x.length <= FEW_POINTS && !edge, size: 6, fill: colour },
        })),
      ],
      bands: edges.flatMap(({ colour }, index) =>
        index % 2 ? [{ series: [index, index + 1], fill: `${colour}24` }] : [],
      ),
      hooks: { setSelect: [(plot) => this.#select(plot)] },
    };
  }

  #select(plot) {
    const { left, width } = plot.select;
    if (!width) return;
    plot.setSelect({ width: 0, height: 0 }, false);
    this.#zoomTo([left, left + width].map((place) => plot.posToVal(place, "x")));
  }

  #step(at, across) {
    const { offsetLeft, offsetWidth } = this.#plot.over;
    const place = at ? at[0] - offsetLeft + (across * offsetWidth) / KEY_STEPS : offsetWidth;
    return [offsetLeft + Math.max(0, Math.min(place, offsetWidth)), at?.[1] ?? 20];
  }

  /** Tells each line's nearest point, since two runs' episodes never end on the same step. */
  #describe(boxLeft, top) {
    const left = boxLeft - this.#plot?.over.offsetLeft;
    if (!(left >= 0)) return null;
    this.#plot.setCursor({ left, top });
    const at = this.#plot.posToVal(left, "x");
    return this.#lines.flatMap(({ label, colour, x, y, tell }) => {
      const gaps = x.map((value) => Math.abs(value - at));
      const index = gaps.reduce((best, gap, i) => (gap < gaps[best] ? i : best), 0);
      const [value, remark] = tell?.(index) ?? [y[index]];
      const where = h("span.muted", `at ${number(x[index])}`, remark && `, ${remark}`);
      return [swatch(colour), h("span", label), h("b", number(value)), where];
    });
  }
}
