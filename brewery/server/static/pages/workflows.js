// Every workflow, with its last and next run.

import { get } from "../client.js";
import { h, region } from "../dom.js";
import { date, when } from "../format.js";
import { askToRun } from "../forms.js";
import {
  card,
  empty,
  failedAt,
  heading,
  icon,
  isLive,
  problem,
  runLink,
  table,
  triggerText,
  workflowLink,
} from "../parts.js";

const COLUMNS = [
  ["Workflow", ".main"],
  ["Trigger"],
  ["Recent runs", ".wide"],
  ["Last run"],
  ["Next run"],
  ["", ".number"],
];

const mark = ({ id, state, started_at }) =>
  h(`a.${state}`, { href: runLink(id), title: `#${id} ${state}\n${date(started_at)}` });

function row({ name, title, description, problem, trigger, runs, next_run_at }) {
  const [last] = runs;
  return [
    [
      h("a.cover", { href: workflowLink(name) }, h("strong", title)),
      problem ? h("small.wrong", problem.split("\n")[0]) : description && h("small.muted", description),
    ],
    triggerText(trigger),
    last && h("div.strip", runs.toReversed().map(mark)),
    last
      ? h("a.inline", { href: runLink(last.id) }, icon(last.state), h("span", when(last.started_at), failedAt(last)))
      : h("span.faint", "Never run"),
    next_run_at && when(next_run_at),
    h("button.button", { onclick: () => askToRun(name), "aria-label": `Run ${title}` }, "Run"),
  ];
}

function projectTriggers({ triggers, trouble }) {
  if (trouble) return problem("The project's triggers have a problem", trouble);
  const rows = triggers.map((each) => [
    [
      h("strong", each.name),
      !each.enabled && h("span.muted", " disabled"),
      each.problem && h("small.wrong", each.problem.split("\n")[0]),
    ],
    triggerText(each),
    each.workflows.join(", ") || "The whole project",
    each.next_run_at && when(each.next_run_at),
  ]);
  const columns = [["Name", ".main"], ["Trigger"], ["Runs", ".wrap"], ["Next run"]];
  return rows.length > 0 && card("Triggers of the project", h("code", "triggers.yaml"), table(columns, rows));
}

function draw({ workflows, project }) {
  const hint = ["Put one in ", h("code", "workflows/"), ", or make a project with ", h("code", "brewery init"), "."];
  return [
    heading({ title: "Workflows" }),
    h(
      "section.card.workflows",
      workflows.length ? table(COLUMNS, workflows.map(row)) : empty("No workflows yet", hint),
    ),
    projectTriggers(project),
  ];
}

export function workflowsPage() {
  const element = region();
  async function refresh() {
    const workflows = await get("workflows");
    const project = await get("triggers").then(
      (triggers) => ({ triggers }),
      (error) => (error.status === 422 ? { trouble: error.message } : Promise.reject(error)),
    );
    element.show({ workflows, project }, draw);
    return workflows.some(({ runs }) => runs.some(isLive));
  }
  return { element, refresh };
}
