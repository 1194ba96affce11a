// The dialogs that start and resume runs.

import { get, post } from "./client.js";
import { h } from "./dom.js";
import { filledIn, isMasked, parameterField, parameterFields } from "./parameters.js";
import { problem, runLink } from "./parts.js";

function dialog(title, fields, verb, send) {
  if (document.querySelector("dialog")) return; // A double click asks twice.
  const trouble = h("div");
  const submit = h("button.button.primary", verb);
  async function onsubmit(event) {
    event.preventDefault();
    submit.disabled = true;
    try {
      location.hash = runLink((await send()).id);
      box.close();
    } catch (error) {
      trouble.replaceChildren(problem("The run did not start", error.message));
      trouble.scrollIntoView({ block: "center" });
      submit.disabled = false;
    }
  }
  const back = h("button.button", { type: "button", onclick: () => box.close() }, "Close");
  const box = h(
    "dialog",
    { onclose: () => box.remove() },
    h("form.stack", { onsubmit }, h("h2", title), fields, trouble, h("div.actions", back, submit)),
  );
  document.body.append(box);
  box.showModal();
}

/** The form starts with the parameters and the environment of the run `earlier`, if there is one. */
export async function askToRun(name, earlier) {
  const path = `workflows/${encodeURIComponent(name)}`;
  try {
    const { title, environments } = await get(path);
    const form = await parameterFields((env) => get(`${path}/parameters`, { env }), environments, earlier);
    dialog(`Run ${title}`, form.elements, "Start run", () => post(`${path}/runs`, form.request()));
  } catch (error) {
    alert(error.message);
  }
}

function overtakenWarning(later) {
  return [
    problem(
      `Run #${later} came after this one`,
      `Resuming may write older data over what run #${later} wrote. A new run may be what you want.`,
    ),
    h("label.inline", h("input", { type: "checkbox", required: true }), `Resume even though run #${later} came later`),
  ];
}

const APPENDED = { again: "Append again", keep: "Keep those rows, and run the rest" };

function appendedWarning({ steps, choices }) {
  const choice = (value) =>
    h("label.inline", h("input", { type: "radio", name: "appended", value, required: true }), APPENDED[value]);
  return [
    problem(
      `Rows were appended by ${steps.join(", ")}`,
      "If that runs again, they will be there twice, unless you remove them first.",
    ),
    choices.map(choice),
  ];
}

export function askToResume({ id, params, overtaken_by, appended }) {
  const description = "It holds a secret, so it was not recorded.";
  const secrets = Object.keys(params).filter((name) => isMasked(params[name]));
  const form = h(
    "div.stack",
    h("p.muted", "The steps that did not succeed run again, and those that depend on them, with the same parameters."),
    secrets.map((name) => parameterField({ name, type: "secret", description, required: true, secret: true })),
    overtaken_by && overtakenWarning(overtaken_by),
  );
  const choices = appended && h("div.stack", appendedWarning(appended));
  const chosen = () => (choices ? choices.querySelector(":checked").value : null);
  dialog(`Resume run #${id}`, [form, choices], "Resume run", () =>
    post(`runs/${id}/resume`, { params: filledIn(form), overtaken_by, appended: chosen() }),
  );
}
