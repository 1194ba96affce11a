// Every run, newest first.

import { get, url } from "../client.js";
import { h, region } from "../dom.js";
import { capital } from "../format.js";
import { empty, heading, isLive, pager, runsTable } from "../parts.js";

const PAGE = 50;
const STATES = [undefined, "running", "succeeded", "failed", "cancelled", "interrupted", "invalid"];

/** When a day such as 2030-01-31 begins here, or the day that lies `later` days after it. */
function startOf(day, later = 0) {
  const start = new Date(`${day}T00:00`);
  return start.setDate(start.getDate() + later) / 1000;
}

function tabs(filter) {
  const tab = (state) =>
    h(
      "a",
      { href: url("#/runs", { ...filter, state }), "aria-current": state === filter.state && "true" },
      capital(state ?? "all"),
    );
  return heading({
    title: filter.workflow ? `Runs of ${filter.workflow}` : "Runs",
    actions: h("div.tabs", STATES.map(tab)),
  });
}

function draw({ runs, filter, before }) {
  const title = ["No", filter.state, "runs", filter.from || filter.to ? "on these days" : !filter.state && "yet"];
  const nothing = empty(title.filter(Boolean).join(" "), "Runs of workflows and jobs show here, wherever they start.");
  return [
    h("section.card", runs.length ? runsTable(runs.slice(0, PAGE)) : nothing),
    pager(runs, PAGE, before, (before) => url("#/runs", { ...filter, before })),
  ];
}

export function runsPage() {
  const [top, list] = [region(), region()];
  let filter;
  const oninput = ({ target }) => location.replace(url("#/runs", { ...filter, [target.name]: target.value }));
  const inputs = ["from", "to"].map((name) => h("input", { type: "date", name, oninput }));
  const days = inputs.map((input) => h("label.inline.muted", capital(input.name), input));
  async function refresh({ workflow, state, from, to, before }) {
    filter = { workflow, state, from, to };
    for (const input of inputs) if (input !== document.activeElement) input.value = filter[input.name] ?? "";
    const [since, until] = [from && startOf(from), to && startOf(to, 1)];
    const runs = await get("runs", { workflow, state, since, until, before, limit: PAGE + 1 });
    top.show(filter, tabs);
    list.show({ runs, filter, before }, draw);
    return runs.some(isLive);
  }
  return { element: h("div.stack", top, h("div.actions", days), list), refresh };
}
