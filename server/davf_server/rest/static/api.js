// Calls to the sidecar. The token is kept for this tab only, and travels only in a header.

import { h } from "./dom.js";

const PATIENCE_MS = 120_000;

/** `status` is 0 if the sidecar itself did not answer. */
export class ApiError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
    this.offline = status === 0 || status === 503;
  }
}

/** When the sidecar last answered anything, by `performance.now()`. */
export let heardAt = 0;

export const token = {
  get: () => sessionStorage.getItem("davf-token"),
  set: (value) => sessionStorage.setItem("davf-token", value),
};

export const runPath = (name, rest = "") => `v1/runs/${encodeURIComponent(name)}${rest}`;

async function request(path, query, read) {
  const given = Object.entries(query).filter(([, value]) => value != null);
  const headers = token.get() ? { Authorization: `Bearer ${token.get()}` } : {};
  let response, body;
  try {
    const signal = AbortSignal.timeout(PATIENCE_MS);
    response = await fetch(`${path}?${new URLSearchParams(given)}`, { headers, signal });
    body = await response[response.ok ? read : "json"]();
    heardAt = performance.now();
  } catch {
    throw new ApiError(0, "Nothing answers at this address. See that davf-server is running");
  }
  if (!response.ok) throw new ApiError(response.status, body.error?.message ?? response.statusText);
  return body;
}

export const get = (path, query = {}) => request(path, query, "json");

/** Gathers `field` from every page. */
export async function getAll(path, field, query = {}) {
  const items = [];
  let page = {};
  do {
    page = await get(path, { ...query, page_size: 1000, page_token: page.next_page_token });
    items.push(...page[field]);
  } while (page.next_page_token);
  return items;
}

/** Saves an answer as a file. A plain link could not carry the token. */
export async function download(path, query, filename) {
  const href = URL.createObjectURL(await request(path, query, "blob"));
  h("a", { href, download: filename }).click();
  setTimeout(() => URL.revokeObjectURL(href), PATIENCE_MS);
}
