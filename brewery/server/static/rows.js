// A job's rows before and after each of its steps.

import { h, region } from "./dom.js";
import { plural, visible } from "./format.js";
import { problem, table } from "./parts.js";

function snapshotTable(title, { columns, rows }, other, mark) {
  const types = new Map(other?.columns.map(({ name, type }) => [name, type]));
  const headings = columns.map(({ name, type }) => {
    const differs = other && (mark === ".added" ? types.get(name) !== type : !types.has(name));
    const kind = (["int", "float"].includes(type) ? ".number" : "") + (differs ? mark : "");
    return [[visible(name), h("small.faint", type)], kind];
  });
  return h(
    "div.part.data",
    h("h3", title, " ", h("span.muted", `${plural(columns.length, "column")}, first ${plural(rows.length, "row")}`)),
    table(
      headings,
      rows.map((row) => row.map(visible)),
    ),
  );
}

/** `loading` is the promise of a preview. */
export function rowsView(loading) {
  const view = region("div");
  view.show(null, () => h("p.part.muted", "Reading the first rows…"));
  const choose = (snapshots, index, failure) =>
    view.show(index, () => [
      failure && h("div.part", problem("A step failed, so only the rows before it are shown", failure)),
      h(
        "div.part",
        h(
          "div.tabs",
          snapshots.map(({ label }, each) =>
            h(
              "button",
              {
                type: "button",
                "aria-current": each === index && "true",
                onclick: () => choose(snapshots, each, failure),
              },
              each ? label.replace(/^(\d+) \((.*)\)$/, "$1. $2") : "Source",
            ),
          ),
        ),
      ),
      index > 0 && snapshotTable("Before", snapshots[index - 1], snapshots[index], ".removed"),
      snapshotTable(index ? "After" : "As read", snapshots[index], snapshots[index - 1], ".added"),
    ]);
  loading.then(
    (snapshots) => choose(snapshots, Math.min(snapshots.length - 1, 1)),
    ({ message, facts: { snapshots } = {} }) =>
      snapshots
        ? choose(snapshots, snapshots.length - 1, message)
        : view.show("failed", () => h("div.part", problem("The rows cannot be shown", message))),
  );
  return view;
}
