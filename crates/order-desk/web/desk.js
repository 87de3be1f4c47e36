import { MatsSocket } from "matssocket";

/**
 * @typedef {object} Order
 * @property {number} number
 * @property {string} product
 * @property {number} quantity
 * @property {number} cents
 * @property {string} state
 * @property {number} version
 */

const user = new URLSearchParams(location.search).get("user") || "alice";
const url = new URL("matssocket", location.href.replace(/^http/, "ws"));
const socket = new MatsSocket("OrderDesk", "1", [url.href]);

/** @type {Map<number, Order>} */
const orders = new Map();

socket.setCurrentAuthorization(user);
socket.addConnectionEventListener(() => {
  byId("connection").textContent = socket.state === "sessionestablished" ? "online" : "offline";
});
socket.addSessionClosedEventListener(() => complain("The session has ended. Reload the page."));
socket.terminator("Order.changed", ({ data }) => showOrder(data));
socket.endpoint("Order.confirm", ({ data }) => ask(data));
// The client renews only the subscriptions that it had before its first message.
socket.subscribe("prices", ({ data }) => showPrices(data));

byId("user").textContent = user;
byId("new").onsubmit = (event) => {
  event.preventDefault();
  const form = new FormData(/** @type {HTMLFormElement} */ (event.target));
  complain("");
  const order = { product: form.get("product"), quantity: Number(form.get("quantity")) };
  request("Order.place", order, showOrder);
};
request("Prices.list", null, showPrices);
request("Order.list", null, (/** @type {Order[]} */ listed) => listed.forEach(showOrder));

/**
 * @param {string} endpoint
 * @param {unknown} payload
 * @param {(reply: any) => void} show
 */
function request(endpoint, payload, show) {
  socket.request(endpoint, `${endpoint}:${socket.randomId()}`, payload).then(
    ({ data }) => show(data),
    ({ data, type }) => complain(`${endpoint}: ${data ?? type}`),
  );
}

/**
 * The question goes away when its order moves on, whatever the reason.
 * @param {Order} order
 * @returns {Promise<boolean>}
 */
async function ask(order) {
  if ((orders.get(order.number) ?? order).state !== "confirming") return false;
  const [yes, no] = [make("button", "Pay"), make("button", "Cancel")];
  const text = `Pay ${money(order.cents)} for ${order.quantity} × ${order.product}?`;
  const question = make("p", text, yes, no);
  question.id = `question-${order.number}`;
  byId("questions").append(question);
  const answer = await new Promise((resolve) => {
    yes.onclick = () => resolve(true);
    no.onclick = () => resolve(false);
  });
  question.remove();
  return answer;
}

/** @param {Order} order */
function showOrder(order) {
  if (order.version <= (orders.get(order.number)?.version ?? 0)) return;
  orders.set(order.number, order);
  if (order.state !== "confirming") document.getElementById(`question-${order.number}`)?.remove();
  const newestFirst = [...orders.values()].sort((a, b) => b.number - a.number);
  const rows = newestFirst.map(({ number, quantity, product, cents, state }) => {
    const shown = row(String(number), `${quantity} × ${product}`, money(cents), state);
    shown.dataset.state = state;
    return shown;
  });
  byId("orders").replaceChildren(...rows);
}

/** @param {Record<string, number>} prices */
function showPrices(prices) {
  const rows = Object.entries(prices).map(([product, cents]) => row(product, money(cents)));
  byId("prices").replaceChildren(...rows);
  if (!byId("product").hasChildNodes()) {
    byId("product").append(...Object.keys(prices).map((product) => new Option(product)));
  }
}

/** @param {string} problem */
function complain(problem) {
  byId("problem").textContent = problem;
}

/** @param {number} cents */
function money(cents) {
  return (cents / 100).toFixed(2);
}

/** @param {string[]} cells */
function row(...cells) {
  return make("tr", ...cells.map((cell) => make("td", cell)));
}

/**
 * @param {string} tag
 * @param {(string | Node)[]} children
 */
function make(tag, ...children) {
  const element = document.createElement(tag);
  element.append(...children);
  return element;
}

/** @param {string} id */
function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}
