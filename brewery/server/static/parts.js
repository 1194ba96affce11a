// The pieces that several pages share.

import { url } from "./client.js";
import { h, svg } from "./dom.js";
import { capital, count, date, duration, span, when } from "./format.js";

const CROSS = "M5.5 5.5l5 5M10.5 5.5l-5 5";
const ARC = "M8 3.8a4.2 4.2 0 1 1-4.2 4.2";
const MARK = "M8 4.5v4M8 11.4v.1";
const SHAPES = {
  kept: "M5 6.5h6M5 9.5h6",
  succeeded: "M4.8 8.3l2.2 2.2 4.2-4.7",
  failed: CROSS,
  invalid: MARK,
  interrupted: MARK,
  running: ARC,
  cancelling: ARC,
  queued: "M8 4.5V8l2.2 1.5",
  cancelled: "M6.2 6.2h3.6v3.6H6.2zM8 7v2",
  skipped: "M6.5 5l3 3-3 3",
  disabled: "M5.5 10.5l5-5",
  blocked: "M5 8h6",
};
const TRIGGERS = { manual: "Command line", api: "Page or API", schedule: "Schedule", webhook: "Webhook" };

export const workflowLink = (name, query) => url(`#/workflows/${encodeURIComponent(name)}`, query);
export const runLink = (id, step) => url(`#/runs/${id}`, { step });
export const startedBy = (run) => TRIGGERS[run.trigger] ?? capital(run.trigger);
export const isLive = ({ state }) => ["running", "queued", "cancelling"].includes(state);
export const stepKey = (name) => name.replaceAll("%", "%25").replaceAll("/", "%2F");
/** A step that a resumed run did not have to run again is shown as kept. */
export const stateOf = (step) => (step.reused ? "kept" : step.state);
/** Whether a run stands for a time other than its start, as one that is backfilled or resumed does. */
export const isForAnotherTime = (run) => Math.abs(Date.parse(run.run_time) / 1000 - run.started_at) > 60;
export const none = () => h("span.faint", "–");

/** States differ in shape as well as in colour. */
export const icon = (state) =>
  h(
    `span.icon.${state}`,
    { role: "img", "aria-label": state },
    svg("svg", { viewBox: "0 0 16 16" }, svg("path", { d: SHAPES[state] ?? "" })),
  );

export const badge = (state) => h(`span.badge.${state}`, icon(state), capital(state));

export function heading({ title, beside, text, trail = [], actions = [] }) {
  document.title = `${title} · Brewery`;
  return h(
    "div.heading",
    h(
      "div",
      trail.length > 0 &&
        h(
          "div.trail",
          trail.map(([label, href]) => h("a", { href }, label)),
        ),
      h("div.title", h("h1", title), beside),
      text && h("p.muted", text),
    ),
    h("div.actions", actions),
  );
}

export const card = (title, aside, ...body) => h("section.card", h("header", h("h2", title), aside), body);
export const empty = (title, ...text) => h("div.empty", h("h2", title), h("p.muted", text));
export const problem = (title, text) => h("div.problem", { role: "alert" }, h("strong", title), h("pre", text));

export const facts = (pairs) =>
  h(
    "dl.facts",
    pairs.filter(Boolean).map(([label, value]) => h("div", h("dt", label), h("dd", value ?? none()))),
  );

/** Each column is a heading, and a selector for its cells such as ".number". */
export const table = (columns, rows) =>
  h(
    "div.scroll",
    h(
      "table",
      h(
        "thead",
        h(
          "tr",
          columns.map(([label, kind = ""]) => h(`th${kind}`, label)),
        ),
      ),
      h(
        "tbody",
        rows.map((row) =>
          h(
            "tr",
            row.map((cell, index) => h(`td${columns[index][1] ?? ""}`, cell ?? none())),
          ),
        ),
      ),
    ),
  );

export function failedAt({ failed_steps: [first, ...others] }) {
  return first != null && h("span.failed-at.wrong", ` at ${first}`, others.length > 0 && ` and ${others.length} more`);
}

export const runsTable = (runs) =>
  table(
    [
      ["Run"],
      ["State"],
      ["Started"],
      ["Took", ".number.wide"],
      ["Rows written", ".number.wide"],
      ["Started by", ".wide"],
    ],
    runs.map((run) => [
      h("a.cover", { href: runLink(run.id) }, h("strong", run.name), " ", h("span.muted", `#${run.id}`)),
      [badge(run.state), failedAt(run)],
      [when(run.started_at), isForAnotherTime(run) && h("small.muted", `for ${date(Date.parse(run.run_time) / 1000)}`)],
      duration(run),
      run.rows_read ? count(run.rows_written) : null,
      startedBy(run),
    ]),
  );

/** `runs` holds one more than a page if there are older ones. */
export function pager(runs, size, before, link) {
  return (
    (before || runs.length > size) &&
    h(
      "div.actions",
      before && h("a.button", { href: link(null) }, "Newest"),
      runs.length > size && h("a.button", { href: link(runs[size - 1].id) }, "Older"),
    )
  );
}

export function triggerText({ type, cron, timezone, path, every }) {
  if (type === "interval") return `Every ${span(every).replace(/ 0 (min|s)$|\.0(?= s)/, "")}`;
  if (type === "unreadable") return h("span.wrong", "Cannot be read");
  if (type === "schedule" || type === "cron") return [h("code", cron), " ", h("span.muted", timezone)];
  return [capital(type), path && [" ", h("code", path)]];
}
