// One step of a run: its progress, counts, error, rejected rows and log.

import { get, post, url } from "./client.js";
import { h, region } from "./dom.js";
import { asText, bytes, clock, count, date, duration, visible, when } from "./format.js";
import { badge, facts, problem, stateOf, table } from "./parts.js";
import { rowsView } from "./rows.js";

const LOG_PAGE = 1000;
const SHOWN_ROWS = 50;
const COUNTS = [
  ["rows_read", "Rows read", count],
  ["rows_written", "Written", count],
  ["rows_filtered", "Filtered out", count],
  ["rows_rejected", "Rejected", count],
  ["bytes_written", "Output", (size) => (size ? bytes(size) : null)],
  ["row_count", "Rows", count],
];

export const meter = ({ done_bytes, total_bytes }) =>
  h("progress", total_bytes ? { max: total_bytes, value: done_bytes } : {});

function records(title, rows) {
  const names = Object.keys(rows[0]);
  const cells = rows
    .slice(0, SHOWN_ROWS)
    .map((row) => names.map((name) => (row[name] == null ? null : visible(asText(row[name])))));
  const note = rows.length > SHOWN_ROWS && h("span.muted", ` first ${SHOWN_ROWS} of ${count(rows.length)}`);
  return h(
    "div.part.data",
    h("h3", title, note),
    table(
      names.map((name) => [name]),
      cells,
    ),
  );
}

function summary(step) {
  const progress = step.state === "running" ? step.progress : null;
  const numbers = progress ?? (step.kind === "group" ? {} : step.result);
  const isCheck = step.kind === "sql_check" && step.state === "failed";
  return [
    h(
      "header",
      h("div.title", h("h2", step.name, step.item != null && h("span.muted", ` ${step.item}`)), badge(stateOf(step))),
      h("span.muted", step.reused ? `${step.kind}, done by an earlier run` : step.kind),
    ),
    facts([
      ["Started", step.started_at && when(step.started_at)],
      ["Took", duration(step)],
      step.attempts > 1 && ["Attempts", count(step.attempts)],
      ...Object.entries(step.instances ?? {}).map(([state, number]) => [`Items ${state}`, count(number)]),
      ...COUNTS.map(([name, label, format]) => typeof numbers[name] === "number" && [label, format(numbers[name])]),
    ]),
    progress &&
      h(
        "div.part",
        h(
          "h3",
          progress.waiting_for ? `Waiting for ${progress.waiting_for}` : progress.stage,
          " ",
          h(
            "span.muted",
            bytes(progress.done_bytes),
            progress.total_bytes ? ` of ${bytes(progress.total_bytes)}` : null,
          ),
        ),
        meter(progress),
      ),
    step.error && h("div.part", problem(isCheck ? "The check failed" : "Why it stopped", step.error)),
    step.rejects.length > 0 && records("First rejected rows", step.rejects),
    step.kind === "sql" && step.result.rows?.length > 0 && records("Result", step.result.rows),
  ];
}

/** Only new lines are fetched, and the view follows them unless the reader has scrolled up. */
function logView(id, key) {
  const element = h("div.log", { role: "log", tabindex: 0, "aria-label": "Log" });
  let last = { id: 0, attempt: 1 };
  let follows = true;
  const follow = () => follows && element.scrollTo(element.scrollLeft, element.scrollHeight);
  element.addEventListener(
    "scroll",
    () => (follows = element.scrollHeight - element.scrollTop - element.clientHeight < 24),
  );
  new ResizeObserver(follow).observe(element); // The first lines come before it is on the page.
  async function refresh() {
    for (let more = true; more;) {
      const lines = await get(`runs/${id}/log`, { key, after: last.id, limit: LOG_PAGE });
      for (const line of lines) {
        if (line.attempt !== last.attempt) element.append(h("div.attempt", `Attempt ${line.attempt}`));
        element.append(
          h(
            "div",
            h("span", { title: date(line.at) }, clock(line.at)),
            h("span", line.text.replace(/\x1b\[[\d;]*m/g, "")),
          ),
        );
        last = line;
      }
      follow();
      more = lines.length === LOG_PAGE;
    }
  }
  return { element, refresh };
}

export function stepPanel(id, key) {
  const top = region("div");
  const log = logView(id, key);
  const pause = h("p.muted.pause", { role: "status" });
  const logPart = h("div.part", { hidden: true }, h("h3", "Log"), log.element, pause);
  const onclick = () => rows.replaceWith(rowsView(post(url(`runs/${id}/preview`, { key }))));
  const rows = h(
    "div.part.actions",
    { hidden: true },
    h("button.button", { onclick }, "Show rows before and after each step"),
    h("span.muted", "Reads the input as it is now, and writes nothing."),
  );
  async function refresh() {
    const [step] = await Promise.all([get(`runs/${id}/step`, { key }), log.refresh()]);
    top.show(step, summary);
    logPart.hidden =
      !log.element.hasChildNodes() && (step.instances != null || step.kind === "group" || !step.started_at);
    pause.hidden = step.state !== "running" || log.element.childElementCount < step.live_log_lines;
    pause.textContent = `The log has reached ${count(step.live_log_lines)} lines. The step is still running, and its last lines follow when it ends.`;
    rows.hidden = step.job == null;
  }
  return { key, element: h("section.card.step", top, logPart, rows), refresh };
}
