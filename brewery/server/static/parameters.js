// The fields for the parameters and the environment of a workflow or a job.

import { h } from "./dom.js";
import { asText } from "./format.js";

export const isMasked = (value) => asText(value).includes("***");
export const field = (label, control, note) =>
  h("label.field", h("span", label), control, note && h("small.muted", note));

export function parameterField({ name, type, description, required, secret, default: value }) {
  const placeholder = value == null ? null : asText(value);
  const input = h("input", { name, required, placeholder, type: secret ? "password" : "text", autocomplete: "off" });
  return field([name, " ", h("small.faint", required ? `${type}, required` : type)], input, description);
}

export const filledIn = (element) =>
  Object.fromEntries(
    [...element.querySelectorAll("input[name]")].filter(({ value }) => value).map(({ name, value }) => [name, value]),
  );

function pairs(text) {
  return text
    .split("\n")
    .filter((line) => line.trim())
    .map((line) => {
      const [, name, value] = line.match(/^\s*([^=\s]+)\s*=(.*)$/) ?? [];
      if (!name) throw new Error("Write each of the other parameters as NAME=VALUE.");
      return [name, value];
    });
}

/** `list(env)` fetches the parameters of an environment. The fields start with the values of the run `earlier`. */
export async function parameterFields(list, environments, earlier = { params: {} }) {
  const fields = h("div.stack.fields");
  const others = h("textarea", { rows: 2, placeholder: "NAME=VALUE", "aria-label": "Other parameters" });
  const env = h(
    "select",
    { onchange: () => (ready = show(typedText).catch((error) => alert(error.message))) },
    h("option", { value: "" }, "Default"),
    [...new Set([...environments, earlier.env].filter(Boolean))].map((each) =>
      h("option", { selected: each === earlier.env }, each),
    ),
  );
  const typedText = (name) => new Map(Object.entries(filledIn(fields))).get(name);

  // A field holds one line of text. While that is untouched, the earlier value is sent as it was, with its type.
  const recorded = new Map(Object.entries(earlier.params).filter(([, value]) => !isMasked(value)));
  const recordedText = (name) => recorded.has(name) && asText(recorded.get(name)).replace(/[\r\n]/g, "");

  async function show(textOf) {
    const chosen = env.value;
    const declared = await list(chosen);
    if (chosen !== env.value) return;
    const undeclared = Object.entries(earlier.params)
      .filter(([name]) => !declared.some((each) => each.name === name))
      .map(([name, value]) => ({ name, type: "any", secret: isMasked(value) }));
    const drawn = [...declared, ...undeclared].map((parameter) => {
      const element = parameterField(parameter);
      element.querySelector("input").value = textOf(parameter.name) || "";
      return element;
    });
    fields.replaceChildren(...drawn);
  }

  function request() {
    const given = Object.entries(filledIn(fields)).map(([name, text]) => [
      name,
      text === recordedText(name) ? recorded.get(name) : text,
    ]);
    return { params: Object.fromEntries([...given, ...pairs(others.value)]), env: env.value || null };
  }

  let ready = show(recordedText);
  await ready;
  const elements = [
    env.length > 1 && field("Environment", env),
    fields.hasChildNodes() && h("p.muted", "A field that is left empty keeps its default."),
    fields,
    h("details", h("summary", "Other parameters"), others),
  ];
  return { elements, request, ready: () => ready, isEmpty: env.length === 1 && !fields.hasChildNodes() };
}
