// Evaluates a table without the server, by the rules of docs/protocol.md.

const TYPED_ARRAYS = {
  DTYPE_BOOL: Uint8Array,
  DTYPE_INT8: Int8Array,
  DTYPE_INT16: Int16Array,
  DTYPE_INT32: Int32Array,
  DTYPE_INT64: BigInt64Array,
  DTYPE_UINT8: Uint8Array,
  DTYPE_UINT16: Uint16Array,
  DTYPE_UINT32: Uint32Array,
  DTYPE_UINT64: BigUint64Array,
  DTYPE_FLOAT32: Float32Array,
  DTYPE_FLOAT64: Float64Array,
};

/** Returns the elements of an Array message. Those of 64-bit integer types are BigInts. */
export function unpack(array) {
  if (!array?.data.length) return array ? [...array.floats, ...array.ints.map(BigInt)] : [];
  if (!TYPED_ARRAYS[array.dtype]) throw new Error(`Node has no typed array for ${array.dtype}`);
  // Copied, since a typed array must start at a multiple of its element's size.
  return [...new TYPED_ARRAYS[array.dtype](Uint8Array.from(array.data).buffer)];
}

/**
 * Returns a function from one observation's row to what a whole table says of it.
 * For a table with history, take a new one for each episode and call it once for each step.
 */
export function evaluator(table) {
  if (table.network || table.episodic || table.nearest?.thumbnails) {
    throw new Error("this table has a network, episodic novelty or thumbnails; use EvaluateTable");
  }
  const column = (name) => table.rows.flatMap((rows) => unpack(rows[name]));
  const values = column("values");
  const potentials = column("potentials");
  const actionValues = cut(column("actionValues"), values.length);
  const nodes = cut(column("nodes"), values.length);
  const casts = castsOf(table.observationSpace);
  const share = sharesOf(table.nearest, nodes);
  const extrapolates = table.nearest?.extrapolates;

  return (row) => {
    const { shares, known } = share(row.map((element, i) => casts[i](element)));
    const blend = (of, otherwise, anywhere = false) =>
      known || anywhere ? sum(shares.map(({ node, weight }) => weight * of(node))) : otherwise;
    return {
      known,
      value: blend((node) => values[node], table.defaultValue),
      potential: blend((node) => potentials[node], table.defaultPotential, extrapolates),
      actionValues: actionValues[0].map((_, action) =>
        blend((node) => actionValues[node][action], table.defaultValue),
      ),
    };
  };
}

function sharesOf(rule, nodes) {
  if (!rule) return exactShares(nodes);
  return rule.history ? historyShares(rule) : nearestShares(rule, nodes);
}

function exactShares(nodes) {
  // As text, -0 equals 0 and a BigInt equals its number.
  const index = new Map(nodes.map((row, node) => [row.join(), node]));
  return (row) => {
    const node = index.get(row.join());
    return { shares: [{ node, weight: 1 }], known: node !== undefined };
  };
}

function nearestShares({ scales, neighbours, power, reach, walls = [] }, nodes) {
  const distance = (a, b) =>
    sum(scales.map((scale, i) => Math.abs(scale * (Number(a[i]) - Number(b[i]))) ** power)) **
    (1 / power);
  return (row) => {
    const near = nodes
      .map((other, node) => ({ node, distance: distance(row, other) }))
      .sort((a, b) => a.distance - b.distance)
      .slice(0, Math.max(32, neighbours + 1));
    const here = walls.filter((wall) => wall.nodes.includes(near[0].node));
    const side = ({ normal, offset }, point) => dot(normal, point) > offset;
    const hidden = ({ node }) => here.some((wall) => side(wall, row) !== side(wall, nodes[node]));
    const behind = near.filter(hidden).map(({ node }) => ({ ...near.at(-1), node }));
    const nearest = [...near.filter((each) => !hidden(each)), ...behind].slice(0, neighbours + 1);
    const used = nearest.slice(0, Math.max(1, nearest.length - 1));
    const gaps = used.map(({ distance }) => nearest.at(-1).distance - distance);
    const weight = (i) => (gaps[0] ? gaps[i] / sum(gaps) : 1 / used.length);
    const shares = used.map(({ node }, i) => ({ node, weight: weight(i) }));
    return { shares, known: nearest[0].distance <= reach };
  };
}

function historyShares(rule) {
  const { current, summed, perStep, positions } = rule.history;
  const share = nearestShares(rule, positions.map((position) => [position]));
  let drift = -perStep;
  return (row) => {
    drift += dot(summed, row) + perStep;
    return share([dot(current, row) + drift]);
  };
}

/** Returns, for each element of a row, the function that casts it to its declared type. */
function castsOf(space) {
  const { tuple, dict, box, multiBinary, multiDiscrete } = space;
  if (tuple) return tuple.spaces.flatMap(castsOf);
  if (dict) return dict.entries.flatMap((entry) => castsOf(entry.space));
  const shape = (box ?? multiBinary)?.shape ?? [multiDiscrete?.counts.length ?? 1];
  const cast = box?.dtype === "DTYPE_FLOAT32" ? Math.fround : (element) => element;
  return Array(shape.reduce((size, length) => size * length, 1)).fill(cast);
}

function cut(elements, rows) {
  const width = elements.length / rows;
  return Array.from({ length: rows }, (_, row) => elements.slice(row * width, (row + 1) * width));
}

function dot(weights, row) {
  return sum(weights.map((weight, i) => weight * Number(row[i])));
}

function sum(numbers) {
  return numbers.reduce((total, number) => total + number, 0);
}
