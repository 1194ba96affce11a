// The API, and the token that opens it. Storage is kept apart by port, which cookies are not.

const KEY = "brewery-token";

export const token = {
  get: () => localStorage.getItem(KEY),
  set: (value) => localStorage.setItem(KEY, value),
  forget: () => localStorage.removeItem(KEY),
  /** Calls `listener` when another tab signs in or out. */
  watch: (listener) => addEventListener("storage", ({ key }) => (key ?? KEY) === KEY && listener()),
};

export class Refused extends Error {
  constructor(status, { detail, ...facts }) {
    super(detail);
    this.status = status;
    this.facts = facts;
  }
}

/** A path with a query of those values that are set. */
export function url(path, query = {}) {
  const text = new URLSearchParams(Object.entries(query).filter(([, value]) => value)).toString();
  return text ? `${path}?${text}` : path;
}

// A 64-bit integer from a query would be rounded as a number.
const exact = (_, value, context) =>
  Number.isInteger(value) && !Number.isSafeInteger(value) ? (context?.source ?? value) : value;

async function call(method, path, body, bearer = token.get()) {
  if (!/^[ -~]+$/.test(bearer ?? "")) throw new Refused(401, { detail: "There is no token." });
  const headers = { Authorization: `Bearer ${bearer}`, "Content-Type": "application/json" };
  const response = await fetch(`api/${path}`, { method, headers, body: JSON.stringify(body) }).catch(() => {
    throw new Refused(0, { detail: "The server does not answer." });
  });
  const text = await response.text();
  if (response.ok) return JSON.parse(text, exact);
  const isJson = response.headers.get("Content-Type") === "application/json";
  throw new Refused(response.status, isJson ? JSON.parse(text) : { detail: text });
}

/** Keeps the token of a link. It replaces a stored one only if the server takes it, since the link may be old. */
export async function offer(bearer) {
  const isTaken = () =>
    call("GET", "runs?limit=1", undefined, bearer).then(
      () => true,
      () => false,
    );
  if (!token.get() || (await isTaken())) token.set(bearer);
}

export const get = (path, query) => call("GET", url(path, query));
export const post = (path, body = {}) => call("POST", path, body);
