// A step's box in the graph. That of a mapped step opens into its items, which can be filtered.

import { get, url } from "./client.js";
import { h } from "./dom.js";
import { count, duration, plural } from "./format.js";
import { icon, runLink, stateOf } from "./parts.js";
import { meter } from "./step.js";

const PAGE = 50;
const FEW = 6; // This many items show without scrolling, and so need no filter.

const totalOf = (step) => Object.values(step.instances ?? {}).reduce((sum, number) => sum + number, 0);

/** A page of a mapped step's items. Of many, the failed ones are listed unless `only` or `find` asks for others. */
export async function fetchItems(id, step, { only, find, from }) {
  const state = only ?? (!find && step.instances.failed && totalOf(step) > FEW ? "failed" : "all");
  const offset = Number(from) || 0;
  const query = { parent: step.key, state: state !== "all" && state, item: find, offset, limit: PAGE + 1 };
  return { filter: { only, find, from: offset }, state, instances: await get(`runs/${id}/steps`, query) };
}

/** The field outlives each drawing of the graph, so that typing goes on undisturbed. */
export function itemFinder(id) {
  const element = h("input", { type: "search", placeholder: "Find an item", "aria-label": "Find an item" });
  return (step, { only, find }) => {
    element.oninput = () => location.replace(url(`#/runs/${id}`, { step: step.key, only, find: element.value }));
    if (element !== document.activeElement) element.value = find ?? "";
    return element;
  };
}

function items(step, { filter, state, instances }, { id, current, finder }) {
  const { from } = filter;
  const link = (changes) => url(`#/runs/${id}`, { step: step.key, ...filter, ...changes });
  const tab = ([only, number]) =>
    h("a", { href: link({ only, from: 0 }), "aria-current": only === state && "true" }, `${only} ${count(number)}`);
  const item = (each) =>
    h(
      "a",
      { href: link({ step: each.key }), "aria-current": current(each.key) },
      icon(stateOf(each)),
      h("span", each.item),
    );
  const page = instances.slice(0, PAGE);
  return [
    totalOf(step) > FEW &&
      h(
        "div.filter",
        finder(step, filter),
        h("div.states", [["all", totalOf(step)], ...Object.entries(step.instances)].map(tab)),
      ),
    h("div.scroll.instances", page.length ? page.map(item) : h("p.muted", "No such items")),
    (from > 0 || instances.length > PAGE) &&
      h(
        "div.turns",
        from > 0 && h("a.link", { href: link({ from: Math.max(from - PAGE, 0) }) }, "Back"),
        h("span.muted", `${count(from + 1)}–${count(from + page.length)}`),
        instances.length > PAGE && h("a.link", { href: link({ from: from + PAGE }) }, "More"),
      ),
  ];
}

/** `opened` holds the items of each mapped step that is chosen, or has something chosen within it. */
export function node(step, { id, chosen, opened, finder }) {
  const current = (key) => (chosen === key || chosen.startsWith(`${key}/`)) && "true";
  const total = totalOf(step);
  const note = step.reused ? "kept" : duration(step);
  return h(
    `div.node.${stateOf(step)}`,
    { "aria-current": current(step.key) },
    h(
      "a",
      { href: runLink(id, step.key), title: step.name },
      icon(stateOf(step)),
      h(
        "div",
        h("strong", step.name),
        h("small.muted", step.instances ? plural(total, "item") : step.kind, note && [" · ", note]),
      ),
      step.instances && h("span.chevron"),
    ),
    step.state === "running" && step.progress && meter(step.progress),
    total > 0 && [
      h(
        "div.tally",
        Object.entries(step.instances).map(([state, number]) =>
          h(`span.${state}`, { title: `${count(number)} ${state}`, style: { flex: number } }),
        ),
      ),
      opened.has(step.key) && items(step, opened.get(step.key), { id, current, finder }),
    ],
  );
}
