// A logarithmic axis for uPlot that has room for 0 and for negative numbers too.
// It is asinh(value / unit): linear within a unit of 0, and logarithmic beyond, on both sides.

const ASINH = 4;
const MOST_DECADES = 8;
const PADDING = 0.15;

/** Returns a scale in which the smallest of some numbers is still well apart from 0. */
export function logScale(numbers) {
  const powers = [...new Set(numbers.filter(Boolean).map(decade))];
  const least = Math.max(Math.min(...powers), Math.max(...powers) - MOST_DECADES);
  return { distr: ASINH, asinh: powers.length ? 10 ** (least - 1) : 1 };
}

export function logRange({ asinh: unit }, low, high) {
  const shifted = (value, by) => unit * Math.sinh(Math.asinh(value / unit) + by);
  return [shifted(low, -PADDING), shifted(high, PADDING)];
}

/** Returns a round number near each of `count` evenly spaced places. */
export function logSplits({ asinh: unit }, low, high, count) {
  const [from, to] = [low, high].map((value) => Math.asinh(value / unit));
  const at = (place) => unit * Math.sinh(from + ((to - from) * place) / count);
  const splits = Array.from({ length: count }, (_, index) => roundest(at(index), at(index + 1)));
  // Neighbours may have been rounded towards each other.
  const crowded = (value, index) =>
    Math.asinh(value / unit) - Math.asinh(splits[index - 1] / unit) < (to - from) / count / 2;
  return splits.filter((value, index) => !crowded(value, index));
}

const decade = (value) => Math.floor(Math.log10(Math.abs(value)));

function roundest(low, high) {
  if (low <= 0 && high >= 0) return 0;
  if (high < 0) return -roundest(-high, -low);
  for (let power = decade(high); power > decade(high) - 16; power--) {
    for (const step of [1, 0.5, 0.2].map((digit) => digit * 10 ** power)) {
      const value = Math.ceil(low / step) * step;
      if (value <= high) return value;
    }
  }
  return low;
}
