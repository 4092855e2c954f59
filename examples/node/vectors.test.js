// Checks this client against proto/vectors.json. The last test needs a server at DAVF_ADDRESS.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { test } from "node:test";

import grpc from "@grpc/grpc-js";

import { Client, contract } from "./davf.js";
import { evaluator, unpack } from "./table.js";

const vectors = JSON.parse(readFileSync(new URL("../../proto/vectors.json", import.meta.url)));

const asReceived = (type, json) => contract[type].deserialize(contract[type].serialize(json));
const exactly = (row) => row.map((item) => (typeof item === "string" ? BigInt(item) : item));

function assertClose(actual, expected) {
  assert.equal(actual.length, expected.length);
  expected.forEach((number, i) => assert.ok(Math.abs(actual[i] - number) < 1e-6, `${actual}`));
}

for (const { name, array, elements } of vectors.arrays) {
  test(`array: ${name}`, () => {
    assert.equal(unpack(asReceived("davf.v1.Array", array)).join(), elements.join());
  });
}

for (const { name, table, cases } of vectors.tables) {
  test(`table: ${name}`, () => {
    const evaluate = evaluator(asReceived("davf.v1.Table", table));
    const numbers = ({ value, potential, actionValues }) => [value, potential, ...actionValues];
    for (const expected of cases) {
      const actual = evaluate(exactly(expected.row));
      assert.equal(actual.known, expected.known);
      assertClose(numbers(actual), numbers(expected));
    }
  });
}

test("a conversation with a server", async (t) => {
  const { settings, batches, transitions, options, rows, known, values } = vectors.conversation;
  const client = new Client();
  t.after(() => client.close());
  const run = { name: `vectors-${randomUUID()}` };
  await client.call("CreateRun", { ...run, settings });
  for (const { name, batch, code } of batches) {
    const answer = await client.call("AddTransitions", { run, batch }).catch((error) => error);
    assert.equal(grpc.status[answer.code ?? 0], code, name);
  }
  const { status } = (await client.call("GetRun", { run })).run;
  assert.equal(Number(status.transitions), transitions);

  const here = rows.map(exactly).map(evaluator(await client.diffuse(run, options)));
  const there = await client.call("EvaluateTable", { run, observations: { ints: rows.flat() } });
  assert.deepEqual(here.map((result) => result.known), known);
  assert.deepEqual(there.known, known);
  assertClose(here.map((result) => result.value), values);
  assertClose(there.values, values);
  await client.call("DeleteRun", { run });
});
