// Refreshes a live page, and says so when it cannot.

import { spellTime } from "./clock.js";
import { patchChildren } from "./patch.js";

// A page rests twenty times as long as its last refresh took, so a large fleet or a busy server is asked less often.
const restFactor = 20;
const shortestRest = 2000;
const longestRest = 10000;

const main = document.getElementById("main");
const outage = document.getElementById("outage");
const pulse = document.getElementById("pulse");

let updatedAt = Date.now();
let startedAt = 0;
let timer;
let signedOut = false;

function showLive() {
  updatedAt = Date.now();
  outage.hidden = true;
  pulse.hidden = false;
  pulse.textContent = "Live";
  document.body.classList.remove("outdated");
}

function showOutdated(why) {
  const text = `${why} What you see is from ${spellTime(updatedAt / 1000)}.`;
  const message = outage.querySelector("span");
  // Screen readers announce every write to an alert.
  if (message.textContent !== text) message.textContent = text;
  outage.querySelector("a").hidden = !signedOut;
  outage.hidden = false;
  pulse.textContent = "Not live";
  document.body.classList.add("outdated");
}

function refresh() {
  clearTimeout(timer);
  if (document.hidden || signedOut) return;
  // So long a pause means that the tab has been hidden, or the machine asleep.
  const overslept = Date.now() - updatedAt > 2 * longestRest;
  if (outage.hidden && overslept) showOutdated("It is catching up.");
  startedAt = Date.now();
  htmx.trigger(main, "refresh");
}

function whyFailed(xhr) {
  if (xhr.status === 0) return "The server cannot be reached.";
  // The dashboard explains a failed refresh in plain text. Any other answer is taken for a proxy's.
  const ours = xhr.getResponseHeader("Content-Type")?.startsWith("text/plain");
  return ours ? xhr.responseText.trim() : `The server answered ${xhr.status}.`;
}

htmx.defineExtension("patch", {
  handleSwap(_style, target, fragment) {
    patchChildren(target, fragment);
    return true;
  },
});

main.addEventListener("htmx:afterRequest", ({ detail: { successful, xhr } }) => {
  signedOut = xhr.status === 401;
  if (successful) {
    showLive();
    document.dispatchEvent(new Event("refreshed"));
  } else {
    showOutdated(whyFailed(xhr));
  }

  const rest = successful ? restFactor * (Date.now() - startedAt) : 0;
  clearTimeout(timer);
  timer = setTimeout(refresh, Math.min(Math.max(rest, shortestRest), longestRest));
});

document.addEventListener("visibilitychange", refresh);
showLive();
timer = setTimeout(refresh, shortestRest);
