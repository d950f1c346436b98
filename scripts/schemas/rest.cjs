// Checks a REST request against an OpenAPI description.
const Ajv = require("ajv");

/** What is wrong with `{method, url, body}`, under the description `api`. */
function requestFaults(api, { method, url, body }) {
  const resolve = (item) => item.$ref?.split("/").slice(1).reduce((node, key) => node[key], api) ?? item;
  const [path, query] = url.split("?");
  const segments = path.split("/");

  const operation = Object.entries(api.paths)
    .map(([template, item]) => ({ parts: template.split("/"), operation: item[method.toLowerCase()] }))
    .find(({ parts, operation }) => {
      if (!operation || parts.length !== segments.length) return false;
      const parameters = (operation.parameters ?? []).map(resolve);
      return parts.every((part, index) => {
        const parameter = parameters.find(({ name }) => part === `{${name}}`);
        if (!parameter) return part === segments[index];
        return parameter.schema.type !== "integer" || /^\d+$/.test(segments[index]);
      });
    })?.operation;
  if (!operation) return ["there is no such route"];

  const known = (operation.parameters ?? []).map(resolve).filter((parameter) => parameter.in === "query");
  const faults = [...new URLSearchParams(query).keys()]
    .filter((key) => !known.some(({ name }) => name === key))
    .map((key) => `there is no parameter ${key}`);

  const schema = operation.requestBody?.content["application/json"]?.schema;
  if (body === null) return operation.requestBody?.required ? [...faults, "it needs a body"] : faults;
  if (!schema) return [...faults, "it takes no body"];
  // GitHub ignores a property that it does not know, so a misspelt one would otherwise pass.
  const close = ({ oneOf, ...rest }) =>
    oneOf ? { ...rest, oneOf: oneOf.map(resolve).map(close) } : { ...rest, additionalProperties: false };
  const closed = { ...close(resolve(schema)), components: api.components };
  const validate = new Ajv({ strict: false, validateFormats: false, allErrors: true }).compile(closed);
  validate(body);
  const describe = (error) => `body${error.instancePath} ${error.message} ${JSON.stringify(error.params)}`;
  return [...faults, ...(validate.errors ?? []).map(describe)];
}

module.exports = { requestFaults };
