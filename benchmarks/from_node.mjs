// Times raw gRPC calls from Node, and prints the seconds of each repeat as JSON.
// Usage: node from_node.mjs WHAT RUN, with DAVF_ADDRESS set. WHAT is one of `tasks` below, or the
// name of a call whose serialised request is on standard input.
import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";

import { Client, Writer, contract } from "../examples/node/davf.js";
import { evaluator, unpack } from "../examples/node/table.js";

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

const service = contract["davf.v1.DavfService"];
const given = (method) => service[method].requestDeserialize(readFileSync(0));

function repeated(method) {
  const request = given(method);
  return [() => client[service[method].responseStream ? "parts" : "call"](method, request)];
}

/** Evaluates the observations of an EvaluateTableRequest here, and checks that the server agrees. */
async function evaluation() {
  const request = given("EvaluateTable");
  const { values } = await client.call("EvaluateTable", request);
  const parts = await client.parts("GetTable", { run, table: request.table });
  const evaluate = evaluator({ ...parts[0], rows: parts.flatMap((part) => part.rows) });
  const numbers = unpack(request.observations);
  const width = numbers.length / values.length;
  const check = (value, i) => {
    const here = evaluate(numbers.slice(i * width, (i + 1) * width)).value;
    if (!(Math.abs(here - value) < 1e-6)) throw new Error(`row ${i}: ${here} is not ${value}`);
  };
  return [() => values.forEach(check), values.length];
}

let seed = Date.now() % 2 ** 31; // The same seed would return the table that exists.
// Each gives some work, and how many units it holds.
const tasks = {
  status: () => [() => client.call("GetRun", { run })],
  batch: () => [() => writer.add(batch), STEPS],
  stream: () => [() => stream(50), 50 * STEPS],
  diffuse: () => [() => client.diffuse(run, { seed: String(++seed) })],
  evaluate: evaluation,
};
const [work, units = 1] = await (tasks[what] ?? repeated)(what);

const REPEAT_MS = 150;
const times = [];
for (let repeat = 0; repeat < 6; repeat++) {
  const start = performance.now();
  let calls = 0;
  for (; performance.now() - start < REPEAT_MS; calls++) await work();
  times.push((performance.now() - start) / 1000 / calls / units);
}
console.log(JSON.stringify(times.slice(1))); // The first repeat warms up.
writer.close();
client.close();
