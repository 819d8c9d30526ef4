interface Schema {
  type?: unknown;
  enum?: unknown;
  properties?: Record<string, Schema | undefined>;
  required?: unknown;
  items?: Schema;
}

const isObject = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" && value !== null && !Array.isArray(value);

/**
 * Gives each value the type that a tool's JSON Schema asks for, where it has one clear meaning: `"2"` for 2, `"true"`
 * for true, a list sent as JSON text. Anything else is left for the tool to refuse.
 */
export function coerceInput(input: Record<string, unknown>, { properties, required }: Schema): Record<string, unknown> {
  const entries = Object.entries(input).flatMap(([name, value]): [string, unknown][] => {
    const schema = properties && Object.hasOwn(properties, name) ? properties[name] : undefined;
    // A union of types has no one clear meaning.
    if (typeof schema?.type !== "string") return [[name, value]];
    const isOptional = !(Array.isArray(required) && required.includes(name));
    // Many models fill in a field that they mean to leave out.
    const isBlank = schema.type !== "null" && (value === null || (value === "" && schema.type !== "string"));
    return isOptional && isBlank ? [] : [[name, coerce(value, schema)]];
  });
  return Object.fromEntries(entries);
}

function coerce(given: unknown, schema: Schema | undefined): unknown {
  if (typeof schema?.type !== "string") return given;
  if (schema.type === "string") return coerceText(given, schema.enum);
  const value = typeof given === "string" ? parse(given) : given;
  switch (schema.type) {
    case "integer":
    case "number":
      // A longer number, such as an id, would lose digits.
      return typeof value === "number" && Math.abs(value) <= Number.MAX_SAFE_INTEGER ? value : given;
    case "boolean":
      return value === true || value === 1 ? true : value === false || value === 0 ? false : given;
    case "object":
      return isObject(value) ? coerceInput(value, schema) : given;
    case "array":
      if (Array.isArray(value)) return value.map((item) => coerce(item, schema.items));
      return isObject(value) && schema.items?.type === "object" ? [coerce(value, schema.items)] : given;
    default:
      return given;
  }
}

function coerceText(given: unknown, choices: unknown): unknown {
  const value = Array.isArray(given) && given.length === 1 && typeof given[0] === "string" ? given[0] : given;
  if (typeof value === "boolean" || Number.isSafeInteger(value)) return String(value);
  if (typeof value !== "string" || !Array.isArray(choices)) return value;
  const alike = choices.filter((choice) => String(choice).toLowerCase() === value.toLowerCase());
  return alike.length === 1 ? alike[0] : value;
}

function parse(text: string): unknown {
  try {
    return JSON.parse(/^(true|false)$/i.test(text) ? text.toLowerCase() : text);
  } catch {
    return undefined;
  }
}
