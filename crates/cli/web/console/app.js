/** The login, the way from the address to a view, and the polling that keeps it fresh. */

import { element, show } from "../view.js";
import { actions } from "./actions.js";
import { ApiError, get, logIn, logOut } from "./api.js";
import { Cluster } from "./cluster.js";
import { h, patch } from "./dom.js";
import { counted } from "./format.js";
import { deadLetters } from "./views/dead-letters.js";
import { overview } from "./views/overview.js";
import { services } from "./views/services.js";
import { session } from "./views/session.js";
import { sessions } from "./views/sessions.js";
import { topic, topics } from "./views/topics.js";

/** @typedef {import("./dom.js").Child} Child */
/** @typedef {(place: import("./widgets.js").Place, cluster: Cluster) => Child | Promise<Child>} Render */

const POLL_MS = 1000;
/** A search may read much of the store, so it is repeated less often. */
const SEARCH_MS = 3000;

/** @type {Record<string, {render: Render, title: string, under?: string, restMs?: number}>} */
const VIEWS = {
  overview: { render: overview, title: "Overview" },
  sessions: { render: sessions, title: "Sessions", restMs: SEARCH_MS },
  session: { render: session, title: "Session", under: "sessions" },
  topics: { render: topics, title: "Topics", restMs: SEARCH_MS },
  topic: { render: topic, title: "Topic", under: "topics" },
  services: { render: services, title: "Services" },
  "dead-letters": { render: deadLetters, title: "Dead letters", restMs: SEARCH_MS },
};

const main = element("view");
const login = /** @type {HTMLFormElement} */ (element("login"));
const cluster = new Cluster();
/** What `main` holds. */
let drawn = { view: "", hash: "", at: 0 };
/** Counts the polls, so that one that has been overtaken leaves the page alone. */
let latestPoll = 0;
/** @type {ReturnType<typeof setTimeout> | undefined} */
let timer;

/** @param {boolean} isUrgent Whether to draw a view that would still be resting. */
async function poll(isUrgent) {
  const own = stopPolling();
  if (document.hidden) return;
  const { hash } = location;
  const place = placeAt(hash);
  const { render, restMs = 0 } = VIEWS[place.view];
  try {
    const nodes = await get(["nodes"]);
    if (own !== latestPoll) return;
    cluster.record(nodes, Date.now());
    showState("online", `${counted(nodes.length, "node")} live`);
    if (isUrgent || hash !== drawn.hash || performance.now() - drawn.at >= restMs) {
      const content = await render(place, cluster);
      if (own !== latestPoll) return;
      draw(place.view, hash, content);
    }
    showProblem("");
  } catch (error) {
    if (own !== latestPoll) return;
    const status = error instanceof ApiError ? error.status : undefined;
    if (status === 401) return showLogin();
    if (status === 0) showState("ended", "Unreachable");
    if (hash !== drawn.hash) draw(place.view, hash, []);
    drawn.at = -Infinity;
    showProblem(`${/** @type {Error} */ (error).message} Trying again.`);
  }
  timer = setTimeout(poll, POLL_MS, false);
}

function stopPolling() {
  clearTimeout(timer);
  return ++latestPoll;
}

function refresh() {
  if (document.body.dataset.state !== "locked") poll(true);
}

/** @param {string} hash */
function placeAt(hash) {
  const [, name, query] = /^#?([^?]*)(.*)$/.exec(hash) ?? [];
  return { view: Object.hasOwn(VIEWS, name) ? name : "overview", query: Object.fromEntries(new URLSearchParams(query)) };
}

/**
 * @param {string} view
 * @param {string} hash
 * @param {Child} content
 */
function draw(view, hash, content) {
  if (view !== drawn.view) {
    const { title, under = view } = VIEWS[view];
    const tabs = Object.entries(VIEWS).filter(([, tab]) => !tab.under);
    patch(element("tabs"), tabs.map(([name, tab]) =>
      h("a", { href: `#${name}`, "aria-current": name === under && "page" }, tab.title)));
    document.title = `${title} · matssocket`;
    main.replaceChildren();
  }
  patch(main, content);
  if (hash !== drawn.hash) {
    main.querySelector("form")?.reset();
    if (document.activeElement === document.body) main.focus();
    scrollTo(0, 0);
  }
  drawn = { view, hash, at: performance.now() };
}

/**
 * @param {"connecting" | "online" | "ended" | "locked"} state
 * @param {string} text
 */
function showState(state, text) {
  document.body.dataset.state = state;
  patch(element("state"), text);
}

/** @param {string} text */
function showProblem(text) {
  patch(element("problem"), text);
  element("problem").hidden = !text;
}

function showLogin() {
  stopPolling();
  showState("locked", "");
  showProblem("");
  main.replaceChildren();
  drawn = { view: "", hash: "", at: 0 };
  document.title = "matssocket console";
  login.password.focus();
}

login.onsubmit = async (event) => {
  event.preventDefault();
  show("refusal", "");
  try {
    await logIn(login.password.value);
  } catch (error) {
    show("refusal", /** @type {Error} */ (error).message);
    return login.password.select();
  }
  login.reset();
  showState("connecting", "Connecting");
  refresh();
};

element("log-out").onclick = () => logOut().then(showLogin, (error) => showProblem(error.message));
actions.addEventListener("done", refresh);
addEventListener("hashchange", refresh);
document.addEventListener("visibilitychange", refresh);
refresh();
