// Shows the page that the address names, and keeps it fresh.
// A page is {element, refresh(query)}; `refresh` returns true while what it shows is changing quickly.

import { offer, token } from "./client.js";
import { h } from "./dom.js";
import { ZONE } from "./format.js";
import { apiPage } from "./pages/api.js";
import { jobsPage } from "./pages/jobs.js";
import { runPage } from "./pages/run.js";
import { runsPage } from "./pages/runs.js";
import { workflowPage } from "./pages/workflow.js";
import { workflowsPage } from "./pages/workflows.js";
import { empty } from "./parts.js";

const LIVE_MS = 600;
const IDLE_MS = 3000;
const ROUTES = [
  [/^\/workflows$/, workflowsPage],
  [/^\/workflows\/([^/]+)$/, workflowPage],
  [/^\/runs$/, runsPage],
  [/^\/runs\/(\d+)$/, runPage],
  [/^\/jobs$/, jobsPage],
  [/^\/api$/, apiPage],
];

const main = document.querySelector("main");
const trouble = document.getElementById("trouble");
let shown = null;
let timer;
let turn = Promise.resolve();

async function address() {
  if (location.hash.startsWith("#token=")) {
    // A fragment is never sent to a server, and this takes it out of the address bar.
    const offered = new URLSearchParams(location.hash.slice(1)).get("token");
    history.replaceState(null, "", "#/workflows");
    await offer(offered);
  }
  const [path, query] = location.hash.slice(1).split("?");
  return [path.length > 1 ? path : "/workflows", Object.fromEntries(new URLSearchParams(query))];
}

function open(path) {
  for (const link of document.querySelectorAll("nav a"))
    link.ariaCurrent = `#${path}`.startsWith(link.hash) ? "page" : null;
  const [pattern, page] = ROUTES.find(([pattern]) => pattern.test(path)) ?? [];
  if (!page) throw Object.assign(new Error("There is no such page."), { status: 404 });
  return { path, ...page(...path.match(pattern).slice(1).map(decodeURIComponent)) };
}

/** Takes all data off the screen. */
function clear() {
  shown = null;
  main.replaceChildren();
  closeDialogs();
}

function closeDialogs() {
  for (const dialog of document.querySelectorAll("dialog")) dialog.remove();
}

function signIn() {
  const input = h("input", { type: "password", required: true, autocomplete: "off", "aria-label": "Token" });
  function onsubmit(event) {
    event.preventDefault();
    token.set(input.value.trim());
    update();
  }
  clear();
  document.title = "Sign in · Brewery";
  main.append(
    h(
      "form.card.stack.sign-in",
      { onsubmit },
      h("h1", "Sign in"),
      h(
        "p.muted",
        "Open the link that ",
        h("code", "brewery serve"),
        " printed, or enter the value of ",
        h("code", "BREWERY_TOKEN"),
        ".",
      ),
      input,
      token.get() &&
        h("p.wrong", { role: "alert" }, "That token is not this server's. A restart may have made a new one."),
      h("button.button.primary", "Sign in"),
    ),
  );
  token.forget();
  input.focus();
}

async function draw() {
  const [path, query] = await address();
  const sent = token.get();
  let wait = IDLE_MS;
  clearTimeout(timer);
  try {
    const page = shown?.path === path ? shown : (shown = open(path));
    if (await page.refresh(query)) wait = LIVE_MS;
    if (token.get() !== sent) return; // Signing in or out has asked for another draw.
    if (!page.element.isConnected) {
      main.replaceChildren(page.element);
      scrollTo(0, 0);
    }
    trouble.hidden = true;
  } catch (error) {
    if (token.get() !== sent) return;
    if (error.status === undefined) reportError(error);
    trouble.hidden = [401, 404, 422].includes(error.status);
    if (trouble.hidden) shown = null;
    else trouble.textContent = `${error.message} Trying again…`;
    if (error.status === 401) return signIn();
    if (trouble.hidden) main.replaceChildren(h("section.card", empty("Not found", error.message)));
  } finally {
    document.body.classList.toggle("signed-in", Boolean(token.get()));
  }
  timer = setTimeout(() => document.hidden || update(), wait);
}

/** One at a time, so that a slow answer never overwrites a newer one. */
function update() {
  turn = turn.then(draw);
}

function followToken() {
  if (!token.get()) clear();
  update();
}

document.getElementById("sign-out").addEventListener("click", () => {
  token.forget();
  followToken();
});
document.getElementById("zone").textContent = `Times are in ${ZONE}`;
token.watch(followToken);
// A page that comes back from the browser's cache has missed any sign-out.
document.addEventListener("visibilitychange", () => !document.hidden && (shown || token.get()) && followToken());
addEventListener("hashchange", () => {
  closeDialogs(); // One that stayed would act on a page that is no longer shown.
  update();
});
update();
