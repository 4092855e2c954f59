// Times raw gRPC calls from Node, and prints the seconds of each repeat as JSON.
// Usage: node from_node.mjs status|batch|stream|diffuse RUN, with DAVF_ADDRESS set.
import { randomUUID } from "node:crypto";

import { Client, Writer } from "../examples/node/davf.js";

const [what, name] = process.argv.slice(2);
const client = new Client();
const run = { name };
const writer = new Writer(client, run);

const STEPS = 10_000;
const bytes = (dtype, array) => ({ dtype, data: Buffer.from(array.buffer) });
const batch = {
  pieces: [{ steps: STEPS, ending: "ENDING_TRUNCATED" }],
  observations: bytes("DTYPE_FLOAT32", new Float32Array(17 * (STEPS + 1)).map(Math.random)),
  actions: bytes("DTYPE_UINT8", new Uint8Array(STEPS)),
  rewards: bytes("DTYPE_FLOAT64", new Float64Array(STEPS)),
};

/** Sends batches without waiting for each answer, and returns once all are durable. */
async function stream(count) {
  const call = client.openStream();
  const id = randomUUID();
  for (let sequence = 1; sequence <= count; sequence++) {
    call.write({ run, batch: { ...batch, writer: id, sequence } });
  }
  await call.end().toArray();
}

let seed = Date.now() % 2 ** 31; // The same seed would return the table that exists.
const [work, calls, units] = {
  status: [() => client.call("GetRun", { run }), 200, 1],
  batch: [() => writer.add(batch), 20, STEPS],
  stream: [() => stream(50), 2, 50 * STEPS],
  diffuse: [() => client.diffuse(run, { seed: String(++seed) }), 1, 1],
}[what];

const times = [];
for (let repeat = 0; repeat < 6; repeat++) {
  const start = performance.now();
  for (let call = 0; call < calls; call++) await work();
  times.push((performance.now() - start) / 1000 / calls / units);
}
console.log(JSON.stringify(times.slice(1))); // The first repeat warms up.
writer.close();
client.close();
