// What a server without runs shows: commands that reach this very server.

import { get, token } from "./api.js";
import { h, notice } from "./dom.js";

export async function welcome() {
  const { address } = await get("v1/connection");
  // The sidecar's own machine is, to the reader, the one that this page came from.
  const target = address.replace(/^(127\.0\.0\.1|localhost|\[::1\])(?=:)/, location.hostname);
  const word = target.includes("[") ? `'${target}'` : target;
  const needs = [
    token.get() && "DAVF_TOKEN to the token",
    location.protocol === "https:" && "DAVF_CA_FILE to the certificate",
  ].filter(Boolean);
  return notice(
    "No runs yet",
    h("p", "Start an agent, and its run will appear here at once:"),
    h("pre", `davf-agent train --address ${word}`),
    h("p", "Or wrap your own environment, and tell your program where this server is:"),
    h("pre", "env = davf.wrappers.ShapeReward(env)"),
    h("pre", `export DAVF_ADDRESS=${word}`),
    needs.length ? h("p", `Either way, first set ${needs.join(" and ")}.`) : null,
  );
}
