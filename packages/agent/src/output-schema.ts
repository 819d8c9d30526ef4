// Ajv is slow to load, so this file is imported only where a prompt has a schema.
import { runInNewContext } from "node:vm";
import { BatonError, limits, messageOf } from "@baton/protocol";
import { Ajv, type ErrorObject, type ValidateFunction } from "ajv";
import { Ajv2019 } from "ajv/dist/2019.js";
import { Ajv2020 } from "ajv/dist/2020.js";
import formats from "ajv-formats";

const maxShownErrors = 10;

/** Unlike a timer, `vm` can interrupt a regular expression. */
function withinTime<Result>(work: () => Result): Result {
  return runInNewContext("work()", { work }, { timeout: limits.tasks.schemaMs });
}

function validatorFor(draft: string): Ajv {
  // The standard says to ignore unknown keywords and formats.
  const options = { strict: false, allErrors: true, logger: false } as const;
  if (draft.includes("draft-07")) return new Ajv(options);
  if (draft.includes("2019-09")) return new Ajv2019(options);
  if (draft === "" || draft.includes("2020-12")) return new Ajv2020(options);
  throw new Error("its $schema must be that of draft 2020-12, 2019-09 or 07");
}

/** Throws a `BatonError` that says what is wrong with the schema. */
export function compileSchema(text: string): ValidateFunction {
  try {
    if (Buffer.byteLength(text) > limits.tasks.maxSchemaBytes)
      throw new Error(`it is larger than ${limits.tasks.maxSchemaBytes >> 10} KiB`);
    const parsed = JSON.parse(text);
    if (!parsed || typeof parsed !== "object" || Array.isArray(parsed)) throw new Error("it must be a JSON object");
    // With `$async`, Ajv would answer with a promise, which looks like a pass.
    const { $schema = "", $async: _, ...schema } = parsed;
    const ajv = validatorFor(String($schema));
    formats.default(ajv);
    return withinTime(() => ajv.compile(schema));
  } catch (cause) {
    throw new BatonError("invalid", `The output schema can't be used: ${messageOf(cause).slice(0, 500)}.`, { cause });
  }
}

function describeError({ instancePath, message, params }: ErrorObject): string {
  const detail = params.additionalProperty ?? params.allowedValues;
  return `${instancePath || "the answer"} ${message}${detail === undefined ? "" : `: ${JSON.stringify(detail)}`}`;
}

/** The whole answer, or else its last fenced block, since models like to write one. */
function jsonIn(answer: string): { text: string; value: unknown } {
  try {
    return { text: answer.trim(), value: JSON.parse(answer) };
  } catch (error) {
    const fenced = answer.split(/^```(?:json)?[ \t]*\r?$/im).at(-2);
    if (fenced === undefined) throw error;
    return { text: fenced.trim(), value: JSON.parse(fenced) };
  }
}

/** `output` is the JSON as it was written, so that no large number is rounded. */
export function fitToSchema(answer: string, schema: string): { output: string } | { misfit: string } {
  const validate = compileSchema(schema);
  try {
    const { text, value } = jsonIn(answer);
    if (withinTime(() => validate(value))) return { output: text };
    return { misfit: (validate.errors ?? []).slice(0, maxShownErrors).map(describeError).join("; ").slice(0, 4000) };
  } catch (error) {
    return { misfit: error instanceof SyntaxError ? `it is not JSON (${error.message})` : messageOf(error) };
  }
}
