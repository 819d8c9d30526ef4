import { execSync } from "node:child_process";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";

execSync("buf lint && buf generate", { cwd: join(import.meta.dirname, "../.."), stdio: "inherit" });

/** Two things that ts-proto has no option for. */
function mend(source) {
  return (
    source
      // It declares a type for each enum value, and `unknown`, a status of tool results, is no legal name for one.
      .replace(/^export namespace .*?^}\n/gms, "")
      // Its JSON leaves out empty lists and maps, even when told to write defaults.
      .replace(/if \((message\.\w+)\?\.length\)/g, "if ($1)")
      .replaceAll("if (entries.length > 0)", "if (entries)")
  );
}

/** Replaces a pattern that must be there. A miss means that ts-proto has changed. */
function replace(code, pattern, replacement) {
  if (!pattern.test(code)) throw new Error(`No ${pattern} in the generated code:\n${code}`);
  return code.replace(pattern, replacement);
}

function keepUnknownFields(codec, name) {
  const key = `unknownIn${name}`;
  const kept = `(message as any).${key}`;
  let code = codec.replace(/encode\(\s*_: /, "encode(message: ").replace("fromJSON(_: ", "fromJSON(object: ");
  code = replace(code, /reader\.skip\(tag & 7\);/, `unrecognized.keepField(message, "${key}", reader, tag);`);
  code = replace(code, /return writer;/, `if (${kept}) unrecognized.writeKeptFields(${kept}, writer);\n    $&`);
  return replace(code, /fromJSON\(object: any\).*?return \{/s, `$& ...(object.${key} && { ${key}: object.${key} }),`);
}

function keepUnknownValues(code, name, direction) {
  const instead = {
    FromJSON: "unrecognized.keepEnumValue(object)",
    ToJSON: "object",
    ToNumber: `unrecognized.numberOfKeptValue(object, "${name[0].toUpperCase()}${name.slice(1)}")`,
  };
  return replace(code, /throw new globalThis\.Error\(.*?\);/s, `return ${instead[direction]};`);
}

/**
 * ts-proto drops unknown fields, or keeps them in a form that JSON mangles. It throws at an unknown enum value, or forgets
 * its number. These edits hand both to src/wire/unrecognized.ts.
 */
function keepUnrecognized(source) {
  const edited = source
    .replace(/^export const (\w+): MessageFns<.*?^};\n/gms, keepUnknownFields)
    .replace(/^export function (\w+)(FromJSON|ToJSON|ToNumber)\(.*?^}\n/gms, keepUnknownValues)
    .replace(/(\w+FromJSON)\(reader\.int32\(\)\)/g, "unrecognized.readEnumValue(reader, $1)");
  return replace(edited, /^import /m, 'import * as unrecognized from "../../../wire/unrecognized.ts";\n$&');
}

const generated = join(import.meta.dirname, "src/gen/baton/v1");
for (const file of readdirSync(generated).map((name) => join(generated, name))) {
  writeFileSync(file, keepUnrecognized(mend(readFileSync(file, "utf8"))));
}
