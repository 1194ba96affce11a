// The jobs, and of one of them its rows, its plan and what it has loaded.

import { get, post, url } from "../client.js";
import { h, region } from "../dom.js";
import { asText, count, when } from "../format.js";
import { parameterFields } from "../parameters.js";
import { card, empty, facts, heading, problem, table } from "../parts.js";
import { rowsView } from "../rows.js";

const SHOWN_FILES = 200;

function list(jobs) {
  const rows = jobs.map(({ name, path, problem }) => [
    [
      h("a.cover", { href: url("#/jobs", { path }) }, h("strong", name)),
      problem && h("small.wrong", problem.split("\n")[0]),
    ],
    h("code", path),
  ]);
  const nothing = empty("No jobs yet", "A job is a folder with a ", h("code", "pipeline.yaml"), ".");
  return [
    heading({ title: "Jobs", text: "Open one to see its plan, and its rows before and after each step." }),
    h("section.card", jobs.length ? table([["Job", ".wrap"], ["Folder"]], rows) : nothing),
  ];
}

const planView = ({ lines }) => [
  h("pre.scroll.inset", lines.join("\n")),
  h("p.part.muted", "Rows flow from the bottom to the top. The numbers in brackets are stages."),
];

function loadedView({ destination, rows, time, files, cursor, last }) {
  if (!time) return h("p.inset.muted", `Nothing has been loaded into ${destination}.`);
  return [
    facts([
      ["Into", h("code", destination)],
      ["Rows", count(rows)],
      ["Last load", when(Date.parse(time) / 1000)],
      files && ["Files", count(files.length)],
      cursor && [`${cursor} has reached`, last == null ? null : asText(last)],
    ]),
    files?.length > 0 &&
      h(
        "div.part",
        files.length > SHOWN_FILES && h("h3", `The last ${SHOWN_FILES} by name`),
        h("pre.scroll.files", files.slice(-SHOWN_FILES).join("\n")),
      ),
  ];
}

async function jobView({ name, path, environments, is_incremental, problem: trouble }) {
  const [loaded, plan] = [h("div"), h("div")];
  const rows = h("div", h("p.inset.muted", "A preview reads the input as it is now, and writes nothing."));
  const fields = await parameterFields((env) => get("jobs/parameters", { job: path, env }), environments);

  // Requests take turns, since the server looks at only a few jobs at once.
  let turn = Promise.resolve();
  function ask(what) {
    const answer = turn.then(() => post(`jobs/${what}`, { job: path, ...fields.request() }));
    turn = answer.catch(() => {});
    return answer;
  }
  async function fill(element, what, draw) {
    const show = (content) => element.replaceChildren(h("div", content));
    if (!form.checkValidity()) return show(h("p.inset.muted", "Fill in the required parameters."));
    show(h("p.inset.muted", "Reading…"));
    show(await ask(what).then(draw, ({ message }) => h("div.inset", problem("This cannot be shown", message))));
  }
  async function onchange() {
    await fields.ready();
    if (is_incremental) fill(loaded, "state", loadedView);
    fill(plan, "plan", planView);
  }
  // A preview runs the job's steps, so it takes a click: a link from another site must not start one.
  function onsubmit(event) {
    event.preventDefault();
    rows.replaceChildren(rowsView(ask("preview")));
  }

  const preview = h("button.button.primary", { disabled: Boolean(trouble) }, "Preview rows");
  const form = h(
    "form.stack",
    { onchange, onsubmit },
    heading({ title: name, trail: [["Jobs", "#/jobs"]], actions: preview }),
    trouble
      ? problem("The manifests have a problem", trouble)
      : [
          !fields.isEmpty && card("Parameters", null, h("div.stack.inset", fields.elements)),
          card("Rows before and after each step", null, rows),
          is_incremental && card("Loaded so far", h("code", "brewery state"), loaded),
          card("Plan", h("code", "brewery explain"), plan),
        ],
  );
  if (!trouble) onchange();
  return form;
}

export function jobsPage() {
  const element = region();
  let shown;
  async function refresh({ path }) {
    const jobs = await get("jobs");
    const job = jobs.find((each) => each.path === path);
    if (!job) element.show(jobs, list);
    else if (JSON.stringify(job) !== shown) {
      const view = await jobView(job);
      element.show(job, () => view);
    }
    shown = JSON.stringify(job);
  }
  return { element, refresh };
}
