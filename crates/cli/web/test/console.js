/**
 * Plays an operator at the console of the server of `tests/console.rs`, and also its back end and
 * its clients. The argument is the setting, as JSON. The cases build on one another.
 */

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { EventEmitter, once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { after, afterEach, test } from "node:test";
import { chromium } from "playwright-core";
import { Cluster } from "../console/cluster.js";
import { MatsSocket } from "../matssocket.js";

const { executablePath, binary, socketUrl, consoleUrl, otherConsoleUrl, backEndPort, password, apiKey } = JSON.parse(process.argv[2]);
/** @param {string} text */
const markup = (text) => `<img src=icon.svg><mark>${text}</mark>&amp;`;

let isBackEndMended = false;
const backEnd = createServer(async (request, response) => {
  if (request.method !== "POST") return void response.end();
  const { endpoint, payload } = /** @type {any} */ (await json(request));
  if (endpoint === "App.fragile") {
    if (!isBackEndMended) return void response.writeHead(500).end(markup("cause"));
    backEnd.emit("handled", payload);
  }
  response.end(JSON.stringify({ payload }));
}).listen(backEndPort, "127.0.0.1");
await once(backEnd, "listening");

const [ada, mallory] = [connect("ada", "shop"), connect(markup("user"), markup("app"))];
const browser = await chromium.launch({
  executablePath,
  args: ["--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
});
const page = await (await browser.newContext()).newPage();
page.setDefaultTimeout(20_000);

/** @type {string[]} */
const complaints = [];
page.on("pageerror", (error) => complaints.push(String(error)));
page.on("console", (message) => {
  // The browser logs every failed call, also those that the cases bring about.
  const isExpected = /status of 401|ERR_INTERNET_DISCONNECTED/.test(message.text()) ||
    (/status of 40[49]/.test(message.text()) && message.location().url.includes("/api/sessions/"));
  if (!isExpected) complaints.push(message.text());
});

afterEach(async () => {
  assert.deepEqual(complaints.splice(0), []);
  assert.equal(await page.locator("main :is(img, mark)").count(), 0, "text became markup");
});

after(async () => {
  for (const { socket } of [ada, mallory]) socket.close();
  await browser.close();
  backEnd.close();
});

test("only the right password opens the console", async () => {
  await page.goto(consoleUrl);
  await logIn("not the password");
  await see("The password is wrong.");
  assert.equal(await page.isVisible("nav"), false);
  await logIn(password);
  await page.getByRole("cell", { name: "only-node" }).waitFor();
});

test("a server on another port of the host has a login of its own, and never sees this one", async () => {
  const token = await (await page.waitForRequest(/api\/nodes/)).headerValue("x-matssocket-console");
  const other = await page.context().newPage();
  const firstCall = other.waitForRequest(/api\//);
  await other.goto(otherConsoleUrl);
  const headers = await (await firstCall).allHeaders();
  assert.ok(token && !headers.cookie && !JSON.stringify(headers).includes(token));
  await logIn(password, other);
  await other.getByText("1 node live").waitFor();
  await other.close();
  await page.reload();
  await page.getByRole("cell", { name: "only-node" }).waitFor();
});

test("the charts follow the traffic", async (t) => {
  const traffic = setInterval(() => ada.socket.request("App.echo", 1), 50);
  t.after(() => clearInterval(traffic));
  await page.waitForSelector("dd[data-figure=connections]:text-is('2')");
  for (const figure of ["messages", "commit_ms"]) {
    await page.locator(`dd[data-figure=${figure}]`, { hasText: /[1-9]/ }).waitFor();
    await page.waitForSelector(`path[data-figure=${figure}][d*=" "]`, { state: "attached" });
  }
});

test("rates add up over nodes and restarts, and the shared queue counts once", () => {
  /** @type {(id: string, at: number, messages: number) => any} */
  const node = (id, at, messages) => ({ id, at, stats: { messages }, services: [{ name: "app", queued_jobs: 7 }] });
  const cluster = new Cluster();
  cluster.record([node("a", 0, 100), node("b", 0, 500)], 0);
  cluster.record([node("a", 1000, 110), node("b", 2000, 540)], 1000);
  cluster.record([node("a", 2000, 115), node("b", 2000, 540)], 2000);
  cluster.record([node("a", 3000, 116), node("b restarted", 3000, 3)], 3000);
  assert.deepEqual(cluster.history.map(({ figures }) => figures.messages), [undefined, 30, 25, 1]);
  assert.equal(cluster.history[3].figures.queued_jobs, 7);
});

test("a session is found and traced, as text and without its credential", async () => {
  await open("Sessions");
  await page.getByRole("link", { name: "ada" }).waitFor();
  await page.getByLabel("User").fill(markup("user"));
  await page.keyboard.press("Enter");
  await page.getByRole("link", { name: "ada" }).waitFor({ state: "detached" });
  await see(markup("app"));
  await page.getByRole("link", { name: markup("user") }).press("Enter");
  await page.getByRole("region", { name: "Trace" }).waitFor();

  const id = encodeURIComponent(await page.innerText(".facts code"));
  await api("PUT", `sessions/${id}/values/cart`, `["${markup("value")}",9007199254740993]`);
  await see(`["${markup("value")}",9007199254740993]`);
  await api("POST", "request", JSON.stringify({ user: markup("user"), endpoint: "MatsSocket.renewAuth", reply_to: "App.echo" }));
  await mallory.socket.request("App.echo", markup("payload"));
  for (const kind of ["REQUEST", "RESOLVE"]) {
    await page.locator("tr", { hasText: kind }).filter({ hasText: markup("payload") }).waitFor();
  }
  await page.waitForSelector(".tag:text-is('AUTH')");
  const answer = await page.waitForResponse(/\/trace$/);
  for (const text of [await answer.text(), await page.content()]) assert.ok(!text.includes(mallory.token));
});

test("a topic shows its history and who is present", async () => {
  const topic = "room:a/b?c#d";
  await new Promise((resolve) => mallory.socket.subscribe(topic, () => {}, resolve));
  await api("POST", "publish", JSON.stringify({ topic, payload: markup("news") }));
  await open("Topics");
  await page.getByRole("link", { name: topic, exact: true }).click();
  await see(markup("news"));
  await page.getByRole("region", { name: "Presence" }).getByRole("link", { name: markup("user") }).click();
});

test("a disconnected client comes back, and a closed one does not", async () => {
  const disconnected = once(mallory.events, "state");
  await press("Disconnect");
  assert.deepEqual(await disconnected, ["offline"]);
  await press("Close session");
  await page.keyboard.press("Escape");
  assert.equal(await mallory.socket.request("App.echo", "still here"), "still here");

  const closed = once(mallory.events, "state");
  await press("Close session");
  await press("Close session", page.getByRole("dialog"));
  assert.deepEqual(await closed, ["ended"]);
  await page.getByRole("link", { name: "ada" }).waitFor();
});

test("a paused service keeps its jobs until it is resumed", async () => {
  await open("Services");
  const service = page.getByRole("region", { name: "app", exact: true });
  await press("Pause", service);
  await service.getByText("By an operator").waitFor();
  const reply = ada.socket.request("App.echo", "held");
  await service.getByText(/^[1-9]\d* jobs? queued/).waitFor();
  // The focus has stayed on the button through the refreshes.
  await page.keyboard.press("Enter");
  assert.equal(await reply, "held");
  await service.getByText("Active").waitFor();

  await api("POST", "services/app/status", JSON.stringify({ status: "AMBER", title: markup("slow") }));
  await service.locator("td", { hasText: markup("slow") }).getByText("AMBER").waitFor();
});

test("one dead letter is discarded, and another is retried and succeeds", async () => {
  await open("Dead letters");
  await see("There are no dead letters");
  await Promise.all(["unwanted", markup("wanted")].map((payload) => ada.socket.send("App.fragile", payload)));
  const [unwanted, wanted] = ["unwanted", markup("wanted")].map((hasText) => page.locator("tr", { hasText }));
  await wanted.getByText(markup("cause")).waitFor();
  await press("Discard", unwanted);
  await press("Discard", page.getByRole("dialog"));
  await unwanted.waitFor({ state: "detached" });

  isBackEndMended = true;
  const handled = once(backEnd, "handled");
  await press("Retry", wanted);
  assert.deepEqual(await handled, [markup("wanted")]);
  await see("There are no dead letters");
});

test("a hidden tab does not poll", async () => {
  await open("Overview");
  await see("Commit latency");
  const callsWhileHidden = await page.evaluate(async () => {
    const setHidden = (/** @type {boolean} */ value) => {
      Object.defineProperty(document, "hidden", { value, configurable: true });
      document.dispatchEvent(new Event("visibilitychange"));
    };
    setHidden(true);
    performance.clearResourceTimings();
    const since = performance.now();
    await new Promise((resolve) => setTimeout(resolve, 2500));
    const calls = performance.getEntriesByType("resource").filter(({ startTime }) => startTime > since);
    setHidden(false);
    return calls.length;
  });
  assert.equal(callsWhileHidden, 0);
  await page.waitForRequest(/api\/nodes/);
});

test("a logout lasts, and a broken connection is reported until it is back", async () => {
  const headers = (await page.waitForRequest(/api\/nodes/)).headers();
  const status = async () => (await fetch(`${consoleUrl}api/nodes`, { headers })).status;
  assert.equal(await status(), 200);
  await press("Log out");
  await page.getByLabel("Password").waitFor();
  assert.equal(await status(), 401);
  await page.reload();
  await logIn(password);
  await see("1 node live");
  await page.context().setOffline(true);
  await see("The server does not answer.");
  await page.context().setOffline(false);
  await page.waitForSelector("#problem", { state: "hidden" });
});

/**
 * @param {string} user
 * @param {string} appName
 */
function connect(user, appName) {
  const token = execFileSync(binary, ["token", user], { encoding: "utf8" }).trim();
  const events = new EventEmitter();
  const onState = (/** @type {string} */ state) => events.emit("state", state);
  return { token, events, socket: new MatsSocket({ url: socketUrl, token: () => token, appName, onState }) };
}

/**
 * @param {string} method
 * @param {string} path
 * @param {string} body
 */
async function api(method, path, body) {
  const response = await fetch(`${consoleUrl}api/${path}`, { method, body, headers: { authorization: `Bearer ${apiKey}` } });
  assert.ok(response.ok, await response.text());
}

/** @param {string} typed */
async function logIn(typed, tab = page) {
  await tab.getByLabel("Password").fill(typed);
  await tab.keyboard.press("Enter");
}

/** @param {string} name */
function open(name) {
  return page.getByRole("navigation").getByRole("link", { name }).press("Enter");
}

/**
 * @param {string} name
 * @param {Pick<typeof page, "getByRole">} within
 */
function press(name, within = page) {
  return within.getByRole("button", { name }).press("Enter");
}

/** @param {string} text */
function see(text) {
  return page.getByText(text).first().waitFor();
}
