// A list of steps as a graph. CSS places the layers; the edges are then drawn between the boxes as they lie.

import { h, svg } from "./dom.js";

/** `steps` come after their dependencies. An edge that passes a layer gets a lane in it, so no box hides it. */
function arrange(steps, drawNode) {
  const layers = [];
  const edges = [];
  const trails = new Map(); // For each step: its layer, then its box and its lanes in the layers that follow.
  const place = (layer, element) => ((layers[layer] ??= []).push(element), element);
  for (const step of steps) {
    const sources = step.depends_on.map((name) => trails.get(name)).filter(Boolean);
    const layer = Math.max(-1, ...sources.map((source) => source.layer)) + 1;
    const node = place(layer, drawNode(step));
    for (const { layer: first, stops } of sources) {
      while (first + stops.length < layer) {
        const lane = place(first + stops.length, h("div.lane"));
        edges.push([stops.at(-1), lane]);
        stops.push(lane);
      }
      edges.push([stops[layer - first - 1], node]);
    }
    trails.set(step.name, { layer, stops: [node] });
  }
  return { layers, edges };
}

function edgePath(from, to, isDownward) {
  // Points are [along the flow, across it].
  const start = (box) => (isDownward ? box.offsetTop : box.offsetLeft);
  const end = (box) => start(box) + (isDownward ? box.offsetHeight : box.offsetWidth);
  const middle = (box) =>
    isDownward ? box.offsetLeft + box.offsetWidth / 2 : box.offsetTop + Math.min(box.offsetHeight / 2, 29);
  const at = (along, across) => (isDownward ? `${across} ${along}` : `${along} ${across}`);
  const [a, b, tip] = [middle(from), middle(to), start(to)];
  const out = end(from.parentElement);
  const half = (out + tip) / 2;
  const curve = `M${at(end(from), a)}L${at(out, a)}C${at(half, a)} ${at(half, b)} ${at(tip - 5, b)}L${at(tip, b)}`;
  if (to.classList.contains("lane")) return `${curve}L${at(end(to), b)}`;
  return `${curve}M${at(tip - 5, b - 4)}L${at(tip - 1, b)}L${at(tip - 5, b + 4)}`;
}

/** Scrolls a graph so that its chosen step is in the middle, unless that is in view already. */
function revealChosen(canvas) {
  const node = canvas.querySelector(".node[aria-current]")?.getBoundingClientRect();
  const view = canvas.getBoundingClientRect();
  const shift = (start, end) =>
    node[start] < view[start] || node[end] > view[end] ? (node[start] + node[end] - view[start] - view[end]) / 2 : 0;
  if (node) canvas.scrollBy(shift("left", "right"), shift("top", "bottom"));
}

export function graph(steps, drawNode, reveals) {
  const { layers, edges } = arrange(steps, drawNode);
  const lines = svg("path", {});
  const element = h(
    "div.graph",
    svg("svg", { class: "edges" }, lines),
    layers.map((layer) => h("div.layer", layer)),
  );
  const observer = new ResizeObserver(() => {
    if (!element.isConnected) return observer.disconnect();
    const isDownward = getComputedStyle(element).flexDirection === "column";
    lines.setAttribute("d", edges.map(([from, to]) => edgePath(from, to, isDownward)).join(""));
    if (reveals) revealChosen(element.parentElement);
  });
  observer.observe(element);
  return h("div.scroll.canvas", element);
}
