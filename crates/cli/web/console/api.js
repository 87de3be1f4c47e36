/** The server's HTTP API, and the shapes of its answers. Times are in epoch milliseconds. */

/**
 * @typedef {object} NodeReport
 * @property {string} id
 * @property {string} name
 * @property {string} version
 * @property {number} at
 * @property {Record<string, number>} stats
 * @property {Service[]} services
 */

/**
 * @typedef {object} Service A service on one node.
 * @property {string} name
 * @property {string} kind
 * @property {boolean} singleton
 * @property {"INITIAL" | "ACTIVE" | "PAUSED" | "STOPPED"} state
 * @property {string[]} reasons
 * @property {{status: "RED" | "AMBER" | "GREEN", title: string, description: string, at: number} | null} status
 * @property {number} running_jobs
 * @property {number} queued_jobs On all nodes.
 */

/**
 * @typedef {object} Session
 * @property {string} id
 * @property {string} user
 * @property {string} app_name
 * @property {string} app_version
 * @property {string} client_lib
 * @property {number} created_at
 * @property {number} last_alive_at
 * @property {string | null} node
 * @property {boolean} expired
 * @property {number} pending_pushes
 */

/**
 * @typedef {object} Trace
 * @property {{remote_addr: string | null, originating_addr: string | null, connected_at: number, topics: string[]}} session
 * @property {Envelope[]} envelopes
 */

/**
 * @typedef {object} Envelope
 * @property {"in" | "out"} direction
 * @property {number} at
 * @property {string} kind
 * @property {string[]} cmids
 * @property {string[]} smids
 * @property {string | null} endpoint
 * @property {string | null} trace_id
 * @property {string | null} payload As JSON text, which may be cut short.
 * @property {string | null} description
 * @property {number | null} round_trip_ms
 * @property {string | {forwarded: string} | null} resolution
 */

/**
 * @typedef {object} DeadLetter
 * @property {number} id
 * @property {string} service
 * @property {string} cause
 * @property {number} attempts
 * @property {number} died_at
 * @property {string | null} session
 * @property {string | null} user
 * @property {string | null} endpoint
 * @property {string | null} trace_id
 * @property {Record<string, string>} properties
 * @property {unknown} payload
 */

/** @typedef {Record<string, string | number | null | undefined>} Query */

const TIMEOUT_MS = 15_000;
/** Storage is apart for each origin, and a proxy may put several consoles on one. */
const LOGIN_KEY = `matssocket login ${import.meta.url}`;

/** Why a call failed. Its status is 0 if there was no answer. */
export class ApiError extends Error {
  /**
   * @param {number} status
   * @param {string} detail
   */
  constructor(status, detail) {
    super(`${detail.charAt(0).toUpperCase()}${detail.slice(1)}.`);
    this.status = status;
  }
}

/**
 * @param {string[]} path Its segments, after `api`.
 * @param {Query} [query]
 */
export function get(path, query = {}) {
  return call("GET", ["api", ...path], { query });
}

/**
 * @param {"GET" | "POST" | "DELETE"} method
 * @param {string[]} path Its segments. It is relative, so a proxy may put the console anywhere.
 * @param {{query?: Query, body?: unknown}} [parts]
 * @returns {Promise<any>}
 */
export async function call(method, path, { query = {}, body } = {}) {
  const url = path.map(encodeURIComponent).join("/") + queryString(query);
  const headers = { "x-matssocket-console": localStorage.getItem(LOGIN_KEY) ?? "" };
  const request = { method, headers, body: JSON.stringify(body), signal: AbortSignal.timeout(TIMEOUT_MS) };
  const unreachable = () => Promise.reject(new ApiError(0, "the server does not answer"));
  const response = await fetch(url, request).catch(unreachable);
  const text = await response.text().catch(unreachable);
  const answer = response.headers.get("content-type")?.includes("json") ? JSON.parse(text, exactly) : null;
  if (response.ok) return answer;
  throw new ApiError(response.status, answer?.detail ?? `the server answered ${response.status}`);
}

/** @param {string} password */
export async function logIn(password) {
  const { token } = await call("POST", ["login"], { body: { password } });
  localStorage.setItem(LOGIN_KEY, token);
}

export async function logOut() {
  await call("POST", ["logout"]);
  localStorage.removeItem(LOGIN_KEY);
}

/**
 * For `catch`: gives null in place of an error with this status.
 * @param {number} status
 */
export function nullIf(status) {
  return (/** @type {unknown} */ error) =>
    error instanceof ApiError && error.status === status ? null : Promise.reject(error);
}

/**
 * Leaves out what is blank.
 * @param {Query} query
 */
export function queryString(query) {
  const pairs = Object.entries(query).map(([name, value]) => [name, String(value ?? "")]);
  const text = String(new URLSearchParams(pairs.filter(([, value]) => value)));
  return text && `?${text}`;
}

/**
 * Keeps all the digits of a payload's 64-bit ids, where the browser can.
 * @param {string} _key
 * @param {unknown} value
 * @param {{source: string}} [context]
 */
function exactly(_key, value, context) {
  const isRounded = typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER;
  return isRounded && context ? /** @type {any} */ (JSON).rawJSON(context.source) : value;
}
