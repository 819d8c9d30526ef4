import { limits } from "@baton/protocol";

type Schema = Record<string, unknown>;

export interface FittedSchema {
  parameters: Schema;
  /** Gives the model's input the server's own property names again. */
  restore(input: Record<string, unknown>): Record<string, unknown>;
}

const types = new Set<unknown>(["object", "array", "string", "number", "integer", "boolean", "null"]);
const bounds = ["minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems"];
/** Some provider refuses each of these, or some of its values. The model reads them in the description instead. */
const described = ["format", "pattern", "default", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "uniqueItems"];
/** Anthropic's rule. */
const legalKey = /^[\w.-]{1,64}$/;

const isSchema = (value: unknown): value is Schema =>
  typeof value === "object" && value !== null && !Array.isArray(value);
const listOf = (value: unknown): unknown[] => (Array.isArray(value) ? value : []);
const propertiesOf = ({ properties }: Schema): Schema => (isSchema(properties) ? properties : {});
const distinct = <T>(values: T[]): T[] => [...new Map(values.map((value) => [JSON.stringify(value), value])).values()];

/**
 * Rewrites a tool's input schema in the part of JSON Schema that every provider takes, since a session may change its
 * model at any time. The result accepts at least what the original does: the server checks its own input.
 * Throws, with the reason, if that can't be done.
 */
export function fitSchema(inputSchema: unknown): FittedSchema {
  const root = inputSchema ?? {};
  if (!isSchema(root) || ![root.type ?? "object"].flat().includes("object"))
    throw new Error("its input is not an object");
  const fitter = new Fitter(root);
  const { anyOf, enum: _, ...top } = fitter.fit(root, [root]);
  const parameters = { properties: {}, ...mergeAlternatives(top, listOf(anyOf) as Schema[]), type: "object" };
  if (JSON.stringify(parameters).length > limits.mcpSchemaBytes) throw new Error("its input schema is too large");
  return { parameters, restore: (input) => fitter.restore(input, parameters) as Record<string, unknown> };
}

class Fitter {
  readonly #root: Schema;
  /** The server's name for each property that was renamed. */
  readonly #originals = new Map<string, string>();
  readonly #renamed = new Map<string, string>();
  #visited = 0;

  constructor(root: Schema) {
    this.#root = root;
  }

  /** `path` holds the schemas that contain this one, so that a reference to one of them isn't followed. */
  fit(given: unknown, path: unknown[]): Schema {
    if (!isSchema(given)) return {};
    if (++this.#visited > limits.mcpSchemaNodes || path.length > limits.maxToolInputDepth * 3)
      throw new Error("its input schema is too large");
    const fit = (child: unknown): Schema => this.fit(child, [...path, child]);
    const parts = [this.#own(given, fit), ...listOf(given.allOf).map(fit)];
    if (typeof given.$ref === "string") {
      const target = this.#resolve(given.$ref);
      parts.push(
        path.includes(target) ? { description: "Has the same form as the value that holds it." } : fit(target),
      );
    }
    const fitted = parts.reduce(intersect);
    const properties = propertiesOf(fitted);
    if (fitted.properties) fitted.type ??= "object";
    if ([fitted.type].flat().includes("array")) fitted.items ??= {};
    // An alternative may only say which of its parent's properties it needs.
    if (path.length > 1 && !fitted.properties) return fitted;
    return withRequired(
      fitted,
      listOf(fitted.required).filter((key) => Object.hasOwn(properties, String(key))),
    );
  }

  /** Follows the fitted schema, so that a key in free-form data is never taken for a renamed property. */
  restore(value: unknown, schema: Schema): unknown {
    if (this.#originals.size === 0) return value;
    const shapes = [schema, ...(listOf(schema.anyOf) as Schema[])];
    if (Array.isArray(value)) {
      const items = shapes.map((shape) => shape.items).find(isSchema) ?? {};
      return value.map((item) => this.restore(item, items));
    }
    if (!isSchema(value)) return value;
    const entries = Object.entries(value).map(([key, child]) => {
      const declared = shapes.map(propertiesOf).find((properties) => Object.hasOwn(properties, key))?.[key];
      if (isSchema(declared)) return [this.#originals.get(key) ?? key, this.restore(child, declared)];
      return [key, this.restore(child, shapes.map((shape) => shape.additionalProperties).find(isSchema) ?? {})];
    });
    return Object.fromEntries(entries);
  }

  /** The keywords that say something without `$ref` and `allOf`. */
  #own(given: Schema, fit: (child: unknown) => Schema): Schema {
    const fitted: Schema = {};
    const known = [given.type].flat().filter((type) => types.has(type));
    if (known.length > 0) fitted.type = known.length === 1 ? known[0] : distinct(known);
    const notes = described.filter((key) => given[key] != null).map((key) => `${key}: ${JSON.stringify(given[key])}`);
    const description = [given.description, notes.length > 0 && `(${notes.join(", ")})`]
      .filter((part) => part && typeof part === "string")
      .join(" ");
    if (description) fitted.description = description;
    const values = "const" in given ? [given.const] : listOf(given.enum);
    if (values.length > 0) fitted.enum = distinct(values);
    for (const key of bounds) if (typeof given[key] === "number") fitted[key] = given[key];

    if (isSchema(given.properties)) {
      const entries = Object.entries(given.properties).map(([key, child]) => [this.#keyFor(key), fit(child)]);
      fitted.properties = Object.fromEntries(entries);
    }
    const required = listOf(given.required).filter((key) => typeof key === "string");
    if (required.length > 0) fitted.required = distinct(required.map((key) => this.#keyFor(key)));
    if (isSchema(given.additionalProperties)) fitted.additionalProperties = fit(given.additionalProperties);

    // A tuple becomes a list of any of its members.
    const items = distinct([...listOf(given.prefixItems), given.items].flat().filter(isSchema).map(fit));
    if (items.length > 0) fitted.items = items.length === 1 ? items[0] : { anyOf: items };
    const alternatives = [...listOf(given.anyOf), ...listOf(given.oneOf)].map(fit);
    if (alternatives.length > 0) fitted.anyOf = alternatives;
    return fitted;
  }

  /** A reference that leads outside this schema, or nowhere, allows any value. */
  #resolve(reference: string): unknown {
    const [start, ...steps] = reference.split("/");
    if (start !== "#") return undefined;
    return steps.reduce<unknown>(
      (at, step) => (at as Schema | undefined)?.[step.replaceAll("~1", "/").replaceAll("~0", "~")],
      this.#root,
    );
  }

  #keyFor(key: string): string {
    if (legalKey.test(key)) return key;
    let name = this.#renamed.get(key);
    if (name) return name;
    const stem = key.replace(/[^\w.-]/g, "_").slice(0, 56) || "_";
    const original = JSON.stringify(this.#root);
    name = stem;
    for (let count = 2; this.#originals.has(name) || original.includes(`"${name}":`); count++)
      name = `${stem}_${count}`;
    this.#renamed.set(key, name);
    this.#originals.set(name, key);
    return name;
  }
}

function withRequired({ required: _, ...schema }: Schema, required: unknown[]): Schema {
  return required.length > 0 ? { ...schema, required: distinct(required) } : schema;
}

/** Both apply. Where they disagree, the first one's keyword stands. */
function intersect(first: Schema, second: Schema): Schema {
  const both = withRequired({ ...second, ...first }, [...listOf(first.required), ...listOf(second.required)]);
  if (both.properties) both.properties = { ...propertiesOf(second), ...propertiesOf(first) };
  return both;
}

/** Anthropic and OpenAI refuse alternatives at the top. One object takes the properties of all of them. */
function mergeAlternatives(top: Schema, given: Schema[]): Schema {
  const alternatives = given.flatMap((one) => (one.anyOf && !one.properties ? (one.anyOf as Schema[]) : [one]));
  if (alternatives.length === 0) return top;
  const forms = new Map<string, unknown[]>();
  for (const [key, form] of alternatives.flatMap((one) => Object.entries(propertiesOf(one))))
    forms.set(key, distinct([...(forms.get(key) ?? []), form]));
  const merged = [...forms].map(([key, list]) => [key, list.length === 1 ? list[0] : { anyOf: list }]);
  const needs = alternatives.map(({ required }) => listOf(required));
  const always = needs.flat().filter((key) => needs.every((keys) => keys.includes(key)));
  const choices = alternatives.map((one, index) => {
    const named = needs[index]?.map((key) => {
      const values = listOf((propertiesOf(one)[String(key)] as Schema | undefined)?.enum);
      return values.length === 1 ? `${key}=${JSON.stringify(values[0])}` : key;
    });
    return `{${named?.join(", ")}}`;
  });
  const description =
    `${top.description ?? ""} Give at least one of these sets: ${distinct(choices).join(", ")}.`.trim();
  const properties = { ...Object.fromEntries(merged), ...propertiesOf(top) };
  const required = [...listOf(top.required), ...always].filter((key) => Object.hasOwn(properties, String(key)));
  return withRequired({ ...top, description, properties }, required);
}
