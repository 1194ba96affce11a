// Numbers, times and values as people read them.

import { h } from "./dom.js";

export const count = (number) => number.toLocaleString("en");
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const capital = (text) => text[0].toUpperCase() + text.slice(1);
export const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value));
export const clock = (at) => new Date(at * 1000).toLocaleTimeString("en-GB");
export const day = (at, parts) =>
  new Date(at * 1000).toLocaleDateString("en-GB", { day: "numeric", month: "short", ...parts });
export const date = (at) => `${day(at, { year: "numeric" })}, ${clock(at).slice(0, 5)}`;
export const ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;

export function bytes(number) {
  const power = Math.min(Math.floor(Math.log10(number || 1) / 3), 4);
  return `${(number / 1000 ** power).toFixed(power ? 1 : 0)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

export function span(seconds) {
  if (seconds < 1) return `${Math.max(Math.round(seconds * 1000), 0)} ms`;
  if (seconds < 60) return `${seconds.toFixed(1)} s`;
  const minutes = Math.floor(seconds / 60);
  return minutes < 60
    ? `${minutes} min ${Math.floor(seconds % 60)} s`
    : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

const UNITS = [
  ["day", 86400],
  ["hour", 3600],
  ["minute", 60],
];
const RELATIVE = new Intl.RelativeTimeFormat("en");

function relative(at) {
  const ahead = at - Date.now() / 1000;
  const [unit, size] = UNITS.find(([, size]) => Math.abs(ahead) >= size) ?? [];
  if (unit) return RELATIVE.format(Math.round(ahead / size), unit);
  return ahead > 2 ? "within a minute" : "just now";
}

const ticking = (selector, text) => Object.assign(h(`${selector}.ticking`, text()), { text });

/** A date and time, and how far off that is. */
export const when = (at) =>
  h(
    "span.when",
    h("time", { datetime: new Date(at * 1000).toISOString(), title: new Date(at * 1000).toString() }, date(at)),
    " ",
    ticking("small.muted", () => relative(at)),
  );

/** How long a run or a step took, or has taken so far. */
export function duration({ state, started_at, ended_at }) {
  if (state === "running" || state === "cancelling") return ticking("span", () => span(Date.now() / 1000 - started_at));
  return started_at && ended_at ? span(ended_at - started_at) : null;
}

// Spaces at either end, and any character that would show as a space or not at all. U+FE0F only colours an emoji.
const HIDDEN = /(^ +| +$|(?![ \uFE0F])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}])/u;
const MARKS = { " ": "·", "\t": "\\t", "\n": "\\n", "\r": "\\r" };
const mark = (character) =>
  MARKS[character] ?? `U+${character.codePointAt(0).toString(16).toUpperCase().padStart(4, "0")}`;

/** A value from the data, with marks for what would not show. */
export const visible = (text) =>
  text?.split(HIDDEN).map((part, index) => (index % 2 ? h("mark", [...part].map(mark).join("")) : part));

setInterval(() => {
  for (const element of document.querySelectorAll(".ticking")) {
    if (element.textContent !== element.text()) element.textContent = element.text();
  }
}, 1000);
