// The OpenAPI description, for reading.

import { get } from "../client.js";
import { h, region } from "../dom.js";
import { card, heading, table } from "../parts.js";

const prose = (text = "") => text.split("`").map((part, index) => (index % 2 ? h("code", part) : part));

function typeOf(schema = {}) {
  if (schema.$ref) return schema.$ref.split("/").at(-1);
  if (schema.anyOf) return schema.anyOf.map(typeOf).join(" | ");
  if (schema.type === "array") return `${typeOf(schema.items)}[]`;
  return schema.enum?.join(" | ") ?? schema.const ?? schema.type ?? "any";
}

const fields = (list) =>
  table(
    [["Name"], ["Type", ".wrap"], ["", ".wrap"]],
    list.map(([name, schema]) => [h("code", name), typeOf(schema), prose(schema.description)]),
  );

/** A curl command with the required parts of a request. */
function example({ path, method, parameters = [], requestBody }, schemas) {
  const query = parameters
    .filter((each) => each.required && each.in === "query")
    .map(({ name }) => `${name}={${name}}`);
  const address = new URL(".", location.href) + [path.slice(1), query.join("&")].filter(Boolean).join("?");
  const headers = parameters.filter((each) => each.in === "header");
  const isHook = path.startsWith("/hooks/");
  const type = isHook
    ? "RunRequest"
    : requestBody && typeOf(requestBody.content["application/json"].schema).split(" ")[0];
  const body = Object.entries(schemas[type]?.properties ?? {})
    .filter(([, { examples }]) => examples)
    .map(([name, { examples }]) => [name, examples[0]]);
  return [
    "curl",
    ...headers.map(({ name }) => `-H "${name}: $SECRET"`),
    path !== "/api/health" && !headers.length && `-H "Authorization: Bearer $${isHook ? "SECRET" : "BREWERY_TOKEN"}"`,
    type ? `--json '${JSON.stringify(Object.fromEntries(body))}'` : method === "post" && "-X POST",
    `"${address.replace(/\{(\w+)\}/g, (_, name) => name.toUpperCase())}"`,
  ]
    .filter(Boolean)
    .join(" ");
}

function operation(details, schemas) {
  const { path, method, description, parameters = [], requestBody, responses } = details;
  const content = (message) => typeOf(message.content["application/json"].schema);
  const [status, response] = Object.entries(responses)[0];
  return h(
    "details.entry",
    h(
      "summary",
      h(`span.method.${method}`, method.toUpperCase()),
      h("code", path),
      h("span.muted", prose(description)),
    ),
    parameters.length > 0 && fields(parameters.map(({ name, schema }) => [name, schema])),
    h(
      "p",
      requestBody && ["Takes ", h("code", content(requestBody)), ". "],
      `Answers ${status} with `,
      h("code", content(response)),
      ".",
    ),
    h("pre.example", example(details, schemas)),
  );
}

function draw({ info, paths, components }) {
  const operations = Object.entries(paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, details]) => ({ path, method, ...details })),
  );
  const start = operations.find(({ operationId }) => operationId === "start_run");
  const types = Object.entries(components.schemas).filter(([, { properties }]) => properties);
  const text = `${info.description} Send \`Authorization: Bearer TOKEN\`. The OpenAPI description is at \`/api/openapi.json\`.`;
  return [
    heading({ title: "API", text: prose(text) }),
    card("To start a run", null, h("pre.example", example(start, components.schemas))),
    [...Map.groupBy(operations, ({ tags }) => tags[0])].map(([tag, list]) =>
      card(
        tag,
        null,
        list.map((each) => operation(each, components.schemas)),
      ),
    ),
    card(
      "Types",
      null,
      types.map(([name, { properties }]) =>
        h("details.entry", h("summary", h("code", name)), fields(Object.entries(properties))),
      ),
    ),
  ];
}

export function apiPage() {
  const element = region();
  return { element, refresh: async () => element.show(await get("openapi.json"), draw) };
}
