// Shows the view that the address names, keeps it fresh, and says when it cannot.
// A view has an `element`, and a `refresh` that fetches what it shows.

import { address } from "./address.js";
import { ApiError, heardAt, token } from "./api.js";
import { h, notice, show } from "./dom.js";
import { Overview } from "./overview.js";
import { RunView } from "./run.js";
import { startTheme } from "./theme.js";

const REFRESH_MS = 1000;
const SILENT_MS = 4000;
const SILENCE = new ApiError(504, "Nothing has come back for several seconds");
const TROUBLES = {
  0: "The sidecar is not answering",
  503: "The gRPC server is not answering",
  504: "The server is not answering",
};
const main = document.querySelector("main");
const connection = document.querySelector("#connection");
const trouble = document.querySelector("#trouble");

let view;

function open() {
  const name = address().get("run");
  document.title = name ? `${name} · davf` : "davf";
  view = name ? new RunView(name) : new Overview();
  main.replaceChildren();
  keepFresh(view);
}

async function keepFresh(mine) {
  while (mine === view) {
    const began = performance.now();
    // A server that hangs refuses nothing. The request stays open, in case it is only slow.
    const watch = setInterval(() => {
      const silent = performance.now() - Math.max(began, heardAt) > SILENT_MS;
      if (silent && mine === view && connection.className !== "offline") report(SILENCE);
    }, REFRESH_MS / 4);
    const error = await mine.refresh().then(
      () => null,
      (error) => error,
    );
    clearInterval(watch);
    if (mine !== view) return;
    if (error?.status === 401) return askForToken();
    report(error);
    // A busy server is asked less often, and a hidden tab, which gets no frames, not at all.
    const pause = Math.min(Math.max(REFRESH_MS, 3 * (performance.now() - began)), 5 * REFRESH_MS);
    await new Promise((resume) => setTimeout(() => requestAnimationFrame(resume), pause));
  }
}

function report(error) {
  setConnection(error ? "Offline" : "Live");
  if (!error) {
    if (!view.element.isConnected) main.replaceChildren(view.element);
    return;
  }
  if (!(error instanceof ApiError)) console.error(error);
  const title = TROUBLES[error.status] ?? "This could not be loaded";
  const cause = `${error.message[0].toUpperCase()}${error.message.slice(1)}.`;
  if (view.element.isConnected) {
    trouble.hidden = false;
    show(
      trouble,
      h("strong", { title: cause }, `${title}. `),
      "This is what was last seen. Retrying…",
    );
  } else {
    show(main, notice(title, h("p", cause), h("p", "This page will recover by itself.")));
  }
}

function setConnection(state) {
  show(connection, state);
  connection.className = state.toLowerCase();
  trouble.hidden = true;
}

function askForToken() {
  setConnection("Locked");
  const input = h("input", {
    type: "password",
    ariaLabel: "Token",
    placeholder: "Token",
    required: true,
    pattern: "\\s*[!-~]+\\s*",
    title: "A token is ASCII, without spaces.",
  });
  const form = h("form", input, h("button.primary", "Unlock"));
  form.onsubmit = (event) => {
    event.preventDefault();
    token.set(input.value.trim());
    open();
  };
  main.replaceChildren(
    notice(
      "This server needs a token",
      h(
        "p",
        "It is in the server's token file, such as ~/.davf/token, or in DAVF_TOKEN. Only this tab will keep it.",
      ),
      form,
      token.get() ? h("p.refused", { role: "alert" }, "That token was refused.") : null,
    ),
  );
  input.focus();
}

startTheme(document.querySelector("#theme"));
addEventListener("hashchange", open);
open();
