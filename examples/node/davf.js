// A small davf client, made from the .proto files at run time. docs/protocol.md explains the calls.
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

import grpc from "@grpc/grpc-js";
import protoLoader from "@grpc/proto-loader";

const TIMEOUT_MS = 60_000;
const RETRY_MS = 200;

export const contract = protoLoader.loadSync("davf/v1/service.proto", {
  includeDirs: [fileURLToPath(new URL("../../proto", import.meta.url))],
  longs: String, // A number would round anything above 2^53.
  enums: String,
  defaults: true,
  oneofs: true,
});
const { DavfService } = grpc.loadPackageDefinition(contract).davf.v1;

const deadline = () => ({ deadline: Date.now() + TIMEOUT_MS });

export class Client {
  #metadata = new grpc.Metadata();
  #stub;

  constructor() {
    const { DAVF_ADDRESS = "127.0.0.1:50051", DAVF_TOKEN, DAVF_CA_FILE } = process.env;
    const credentials = DAVF_CA_FILE
      ? grpc.credentials.createSsl(readFileSync(DAVF_CA_FILE))
      : grpc.credentials.createInsecure();
    this.#stub = new DavfService(DAVF_ADDRESS, credentials, { "grpc.enable_http_proxy": 0 });
    if (DAVF_TOKEN) this.#metadata.set("authorization", `Bearer ${DAVF_TOKEN}`);
  }

  /** Makes a call that has one answer. */
  call(method, request) {
    return promisify(this.#stub[method]).call(this.#stub, request, this.#metadata, deadline());
  }

  /** Makes a call that answers in parts, and returns them all. */
  async parts(method, request) {
    const answers = await this.#stub[method](request, this.#metadata, deadline()).toArray();
    return answers.map((answer) => answer.part);
  }

  /** Diffuses all that is durable, and returns the table as one message. */
  async diffuse(run, options) {
    const wait = TIMEOUT_MS / 2000;
    let { diffusion } = await this.call("StartDiffusion", { run, options, wait });
    while (["DIFFUSION_STATE_WAITING", "DIFFUSION_STATE_RUNNING"].includes(diffusion.state)) {
      ({ diffusion } = await this.call("WaitDiffusion", { run, id: diffusion.id, wait }));
    }
    if (diffusion.state !== "DIFFUSION_STATE_DONE") throw new Error(diffusion.error);
    const table = { version: diffusion.table.version };
    const parts = await this.parts("GetTable", { run, table });
    return { ...parts[0], rows: parts.flatMap((part) => part.rows) };
  }

  openStream() {
    return this.#stub.StreamTransitions(this.#metadata, deadline());
  }

  close() {
    this.#stub.close();
  }
}

/** Sends batches over a stream, one at a time. Each counts once, however often it is sent. */
export class Writer {
  #id = randomUUID();
  #sequence = 0;
  #stream = null;

  constructor(client, run) {
    this.client = client;
    this.run = run;
  }

  /** Returns once the batch is durable. */
  async add(columns) {
    const batch = { ...columns, writer: this.#id, sequence: ++this.#sequence };
    const giveUp = Date.now() + TIMEOUT_MS;
    for (;;) {
      try {
        this.#stream ??= this.#open();
        this.#stream.write({ run: this.run, batch });
        return await once(this.#stream, "data");
      } catch (error) {
        const passing = [grpc.status.UNAVAILABLE, grpc.status.DEADLINE_EXCEEDED];
        if (!passing.includes(error.code) || Date.now() > giveUp) throw error;
        await sleep(RETRY_MS);
      }
    }
  }

  close() {
    this.#stream?.end();
  }

  #open() {
    return this.client.openStream().on("error", () => (this.#stream = null));
  }
}
