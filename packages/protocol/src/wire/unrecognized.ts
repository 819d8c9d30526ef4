// The generated codecs call these, so that what a later release has added is kept and passed on. See generate.js.
import { BinaryReader, type BinaryWriter, base64Decode } from "@bufbuild/protobuf/wire";

/**
 * For requests, which are acted on and not passed on: unknown fields are dropped, so that nothing is stored unchecked,
 * and an unknown enum value throws.
 */
export class StrictReader extends BinaryReader {}

/** The library's encoder adds one character at a time, which takes seconds for a large record. */
function toBase64(bytes: Uint8Array): string {
  const sliceBytes = 3 * 4096;
  let text = "";
  for (let start = 0; start < bytes.length; start += sliceBytes)
    text += btoa(Reflect.apply(String.fromCharCode, null, bytes.subarray(start, start + sliceBytes)));
  return text;
}

/**
 * Keeps a field as text, so that it survives JSON too. `key` names the message's type, so a message that is spread into
 * one of another type doesn't take the field along.
 */
export function keepField(message: object, key: string, reader: BinaryReader, tag: number): void {
  const value = reader.skip(tag & 7);
  if (reader instanceof StrictReader) return;
  const fields = message as Record<string, string[] | undefined>;
  fields[key] ??= [];
  fields[key].push(`${tag} ${toBase64(value)}`);
}

export function writeKeptFields(fields: readonly string[], writer: BinaryWriter): void {
  for (const field of fields) {
    const [tag, value = ""] = field.split(" ");
    writer.uint32(Number(tag)).raw(base64Decode(value));
  }
}

const prefix = "unrecognized_";

/** An enum's number becomes a name such as `unrecognized_7`, and a name from JSON stays as it is. */
export function keepEnumValue(value: unknown): never {
  return (typeof value === "number" ? prefix + value : String(value)) as never;
}

export function readEnumValue<Value extends string>(reader: BinaryReader, nameOf: (number: number) => Value): Value {
  const number = reader.int32();
  const name = nameOf(number);
  if (reader instanceof StrictReader && name.startsWith(prefix)) throw new Error(`Unrecognized enum value ${number}`);
  return name;
}

export function numberOfKeptValue(name: string, enumName: string): number {
  const number = String(name).startsWith(prefix) ? Number(name.slice(prefix.length)) : Number.NaN;
  if (Number.isInteger(number)) return number;
  throw new Error(`Unrecognized enum value ${name} for enum ${enumName}`);
}
