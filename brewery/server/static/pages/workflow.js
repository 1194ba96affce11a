// One workflow: a grid of its runs by its steps.

import { get } from "../client.js";
import { h, region } from "../dom.js";
import { date, day, span, when } from "../format.js";
import { askToRun } from "../forms.js";
import {
  badge,
  card,
  empty,
  facts,
  failedAt,
  heading,
  icon,
  isLive,
  pager,
  problem,
  runLink,
  runsTable,
  stepKey,
  triggerText,
  workflowLink,
} from "../parts.js";

const PAGE = 30;
const LISTED = 8;

/** The day over each stretch of runs that started on it. */
function axis(runs) {
  const days = Map.groupBy(runs, (run) => day(run.started_at, { year: "numeric" }));
  const label = ([title, its]) => h("td", { colspan: its.length, title }, h("span", day(its[0].started_at)));
  return h("tr.axis", h("th", "Day"), [...days].map(label));
}

function grid(declared, newestFirst) {
  const runs = newestFirst.toReversed();
  const names = new Set([...declared, ...newestFirst.flatMap((run) => Object.keys(run.steps))]);
  const seconds = (run) => (run.ended_at ?? run.started_at) - run.started_at;
  const longest = Math.max(...runs.map(seconds));
  const bar = (run) =>
    h(`a.bar.${run.state}`, {
      href: runLink(run.id),
      title: `#${run.id} ${run.state}\n${date(run.started_at)}\n${span(seconds(run))}`,
      style: { "--share": seconds(run) / (longest || 1) },
    });
  function cell(run, name) {
    if (!Object.hasOwn(run.steps, name)) return h("span.absent");
    const state = run.kept_steps.includes(name) ? "kept" : run.steps[name];
    const title = `#${run.id} ${name}: ${state}\n${date(run.started_at)}`;
    return h("a", { href: runLink(run.id, stepKey(name)), title }, icon(state));
  }
  return h(
    "div.scroll.from-end",
    h(
      "table.grid",
      h(
        "thead",
        h(
          "tr",
          h("th", "Duration", h("small.faint", `up to ${span(longest)}`)),
          runs.map((run) => h("td", bar(run))),
        ),
        axis(runs),
      ),
      h(
        "tbody",
        [...names].map((name) =>
          h(
            "tr",
            h("th", { title: name }, name),
            runs.map((run) => h("td", cell(run, name))),
          ),
        ),
      ),
    ),
  );
}

function draw({ workflow, runs, before }) {
  const {
    name,
    trigger,
    next_run_at,
    runs: [last],
  } = workflow;
  const page = runs.slice(0, PAGE);
  const pages = pager(runs, PAGE, before, (before) => workflowLink(name, { before }));
  const hook = [
    h("code", `POST /hooks/${encodeURIComponent(name)}`),
    !trigger.has_secret && h("span.muted", " no secret set"),
  ];
  return [
    heading({
      title: workflow.title,
      text: workflow.description,
      trail: [["Workflows", "#/workflows"]],
      actions: h("button.button.primary", { onclick: () => askToRun(name) }, "Run"),
    }),
    workflow.problem && problem("The manifests have a problem", workflow.problem),
    h(
      "section.card",
      facts([
        ["Trigger", trigger.type === "webhook" ? hook : triggerText(trigger)],
        [
          "Last run",
          last && h("a.inline", { href: runLink(last.id) }, badge(last.state), failedAt(last), when(last.started_at)),
        ],
        ["Next run", next_run_at && when(next_run_at)],
        ["File", h("code", workflow.path)],
      ]),
    ),
    page.length
      ? [
          (pages || page.some((run) => run.state !== "invalid")) &&
            card("Runs by step", pages, grid(workflow.steps, page)),
          card(
            before ? "Runs" : "Latest runs",
            h("a.muted", { href: `#/runs?workflow=${encodeURIComponent(name)}` }, "All runs"),
            runsTable(page.slice(0, LISTED)),
          ),
        ]
      : h(
          "section.card",
          empty("No runs yet", "Runs show here whether a button, a trigger or the command line starts them."),
        ),
  ];
}

export function workflowPage(name) {
  const element = region();
  const path = `workflows/${encodeURIComponent(name)}`;
  async function refresh({ before }) {
    const [workflow, runs] = await Promise.all([get(path), get(`${path}/grid`, { before, limit: PAGE + 1 })]);
    element.show({ workflow, runs, before }, draw);
    return runs.some(isLive);
  }
  return { element, refresh };
}
