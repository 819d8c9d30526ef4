import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { BinaryWriter, WireType } from "@bufbuild/protobuf/wire";
import { projectRoot } from "../baton.ts";

interface Message {
  name: string;
  field?: { jsonName: string; number: number; label: string; type: string; typeName?: string }[];
  nestedType?: Message[];
  options?: { mapEntry?: boolean };
}

export interface Field {
  /** Its place in JSON, where "0" stands for a list's one item and "key" for a map's one key. */
  path: string[];
  /** The field numbers that lead to it. */
  numbers: number[];
  /** "list", or a type of protobuf in lower case. */
  type: string;
}

const { file: files } = JSON.parse(
  execFileSync(join(projectRoot, "node_modules/.bin/buf"), ["build", "--exclude-source-info", "-o", "-#format=json"], {
    cwd: projectRoot,
    encoding: "utf8",
  }),
) as {
  file: {
    package: string;
    messageType?: Message[];
    service?: { name: string; method: { name: string; inputType: string }[] }[];
  }[];
};

const named = (scope: string, messages: Message[] = []): [string, Message][] =>
  messages.flatMap((one) => [[`${scope}.${one.name}`, one], ...named(`${scope}.${one.name}`, one.nestedType)]);
const messages = new Map(files.flatMap((file) => named(`.${file.package}`, file.messageType)));

/** A snapshot's session and records are not taken apart: events nest without end. */
const whole = [".baton.v1.Session", ".baton.v1.Events"];

function fieldsIn(messageName: string, parent: Omit<Field, "type">): Field[] {
  const { field: fields = [] } = whole.includes(messageName) ? {} : (messages.get(messageName) ?? {});
  return fields.flatMap(({ jsonName, number, label, type, typeName = "" }) => {
    const at = { path: [...parent.path, jsonName], numbers: [...parent.numbers, number] };
    const own = { ...at, type: type.replace("TYPE_", "").toLowerCase() };
    if (messages.get(typeName)?.options?.mapEntry) return [own, { ...at, path: [...at.path, "key"], type: "string" }];
    if (label !== "LABEL_REPEATED") return [own, ...fieldsIn(typeName, own)];
    const item = { ...own, path: [...at.path, "0"] };
    return [{ ...at, type: "list" }, item, ...fieldsIn(typeName, item)];
  });
}

/** Every field of a call's request, at any depth, as the .proto files declare it. */
export function requestFields(service: string, method: string) {
  const declared = files.flatMap((file) => file.service ?? []).find(({ name }) => name.toLowerCase() === service);
  const input = declared?.method.find(({ name }) => name === method)?.inputType;
  if (!input) throw new Error(`No .proto file declares ${service}.${method}`);
  return fieldsIn(input, { path: [], numbers: [] });
}

export function withField(base: unknown, [name, ...rest]: string[], value: unknown): unknown {
  if (name === undefined) return value;
  const inner = withField((base as Record<string, unknown> | undefined)?.[name], rest, value);
  return name === "0" ? [inner] : { ...(base as object), [name]: inner };
}

/** A request that holds only this number, which the generated encoders refuse to write into an enum. */
export function withNumber([number = 0, ...rest]: number[], value: number): Uint8Array {
  const writer = new BinaryWriter();
  if (rest.length === 0) return writer.tag(number, WireType.Varint).int32(value).finish();
  return writer.tag(number, WireType.LengthDelimited).bytes(withNumber(rest, value)).finish();
}
