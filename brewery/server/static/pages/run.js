// One run: its graph, and the step that is chosen in it.

import { get, post } from "../client.js";
import { h, region } from "../dom.js";
import { asText, count, duration, when } from "../format.js";
import { askToResume, askToRun } from "../forms.js";
import { graph } from "../graph.js";
import { fetchItems, itemFinder, node } from "../node.js";
import {
  badge,
  card,
  empty,
  facts,
  heading,
  isForAnotherTime,
  isLive,
  problem,
  runLink,
  startedBy,
  stepKey,
  workflowLink,
} from "../parts.js";
import { stepPanel } from "../step.js";

function summary(run) {
  async function cancel({ target }) {
    target.disabled = true;
    await post(`runs/${run.id}/cancel`).catch((error) => {
      target.disabled = false;
      alert(error.message);
    });
  }
  const params = Object.entries(run.params).map(([name, value]) => [h("code", `${name}=${asText(value)}`), " "]);
  const failed = run.failed_steps.map((name, index) => [
    index > 0 && ", ",
    h("a.link", { href: runLink(run.id, stepKey(name)) }, name),
  ]);
  return [
    heading({
      title: `${run.name} #${run.id}`,
      beside: badge(run.state),
      trail: run.workflow
        ? [
            ["Workflows", "#/workflows"],
            [run.name, workflowLink(run.workflow)],
          ]
        : [["Runs", "#/runs"]],
      actions: [
        isLive(run) && h("button.button", { onclick: cancel, disabled: run.state === "cancelling" }, "Cancel"),
        run.workflow && !isLive(run) && h("button.button", { onclick: () => askToRun(run.workflow, run) }, "New run"),
        run.can_resume && h("button.button.primary", { onclick: () => askToResume(run) }, "Resume"),
      ],
    }),
    h(
      "section.card",
      facts([
        ["Started", when(run.started_at)],
        isForAnotherTime(run) && ["Run time", h("code", run.run_time)],
        ["Took", duration(run)],
        ["Started by", startedBy(run)],
        failed.length > 0 && ["Failed at", failed],
        run.rows_read > 0 && ["Rows read", count(run.rows_read)],
        run.rows_read > 0 && ["Written", count(run.rows_written)],
        run.rows_rejected > 0 && ["Rejected", count(run.rows_rejected)],
        run.env && ["Environment", run.env],
        run.resumes && ["Resumes", h("a.link", { href: runLink(run.resumes) }, `#${run.resumes}`)],
        run.resumed_by && ["Resumed by", h("a.link", { href: runLink(run.resumed_by) }, `#${run.resumed_by}`)],
        params.length > 0 && ["Parameters", params],
      ]),
    ),
  ];
}

/** The lists of steps from the top down to the chosen key, whose parts name steps and instances in turn. */
async function descend(id, steps, chosen, filter) {
  const levels = [{ title: "Graph", steps }];
  const opened = new Map();
  const parts = chosen.split("/");
  for (let depth = 1; depth <= parts.length; depth += 2) {
    const step = levels.at(-1).steps.find(({ key }) => key === parts.slice(0, depth).join("/"));
    if (!step?.instances) break;
    const isInnermost = depth + 1 >= parts.length;
    opened.set(step.key, await fetchItems(id, step, isInnermost ? filter : {}));
    if (step.kind !== "group" || depth === parts.length) break;
    const key = parts.slice(0, depth + 1).join("/");
    const [instance, inner] = await Promise.all([
      get(`runs/${id}/step`, { key }),
      get(`runs/${id}/steps`, { parent: key }),
    ]);
    if (inner.length) levels.push({ title: `${step.name}: ${instance.item}`, steps: inner });
  }
  return { levels, opened };
}

const isUndo = ({ key }) => key.startsWith("%undo/");

/** Steps that undo a run, or handle its outcome, come after all others, and so get graphs of their own. */
function inPhases([{ steps }, ...inner], handlers) {
  const phaseOf = (step) => (isUndo(step) ? "Rollback" : handlers.includes(step.name) ? "After the run" : "Graph");
  return [...[...Map.groupBy(steps, phaseOf)].map(([title, steps]) => ({ title, steps })), ...inner];
}

function mostTelling(steps) {
  const first = (state) => steps.find((step) => step.state === state);
  return first("failed") ?? first("running") ?? steps.findLast((step) => step.started_at) ?? steps[0];
}

export function runPage(id) {
  const [top, graphs, below] = [region(), region(), h("div")];
  const finder = itemFinder(id);
  let panel;
  let handlers;
  async function refresh(query) {
    const run = await get(`runs/${id}`); // First, so that the steps of an ended run are final.
    const steps = await get(`runs/${id}/steps`);
    handlers ??= run.workflow ? (await get(`workflows/${encodeURIComponent(run.workflow)}`)).handlers : [];
    const chosen = query.step ?? mostTelling(steps)?.key ?? "";
    const next = chosen && (panel?.key === chosen ? panel : stepPanel(id, chosen));
    const [{ levels, opened }] = await Promise.all([descend(id, steps, chosen, query), next && next.refresh()]);
    // A failed step shows its own error. After a rollback, that of the run also tells how far this got.
    const isTold = steps.some(({ key, state }) => key === chosen && state === "failed") && !steps.some(isUndo);
    const error = isTold ? null : run.error;

    top.show(run, summary);
    graphs.show([levels, [...opened], chosen, run.state, error], () => [
      error && problem(run.state === "invalid" ? "The manifests did not load" : "Why the run stopped", error),
      run.state === "queued" &&
        h("section.card", empty("Waiting for its turn", "It starts when earlier runs have ended.")),
      run.kind === "workflow" &&
        steps.length > 0 &&
        inPhases(levels, handlers).map(({ title, steps }) =>
          card(
            title,
            null,
            graph(steps, (step) => node(step, { id, chosen, opened, finder }), next !== panel),
          ),
        ),
    ]);
    if (next && next !== panel) below.replaceChildren((panel = next).element);
    return isLive(run);
  }
  return { element: h("div.stack", top, graphs, below), refresh };
}
