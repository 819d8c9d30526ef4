import { BinaryWriter } from "@bufbuild/protobuf/wire";
import { expect, test } from "vitest";
import { Node, NodeProfile } from "../gen/baton/v1/nodes.ts";
import { Session } from "../gen/baton/v1/session.ts";
import { archiveText, parseArchive } from "../session/archive.ts";
import { decodeEvents, encodeEvents, eventFromJson, eventToJson } from "../session/events.ts";
import { encode } from "./encode.ts";
import { StrictReader } from "./unrecognized.ts";

const bytesField = (number: number, ...parts: Uint8Array[]) =>
  new BinaryWriter().tag(number, 2).bytes(Buffer.concat(parts)).finish();
const numberField = (number: number, value: number) => new BinaryWriter().tag(number, 0).int32(value).finish();
const text = Buffer.from("from a later release ".repeat(1000));

/** An encoded `Events` with one record, as a later release might write it. */
const record = (...fields: Uint8Array[]) =>
  bytesField(1, bytesField(1, Buffer.from("s")), numberField(2, 1), ...fields);
const [done, assistantMessage, usage] = [19, 13, 3];

test.each([
  ["a type of record", record(bytesField(900, text)), { type: "unrecognized", seq: 1 }],
  ["an enum value", record(bytesField(done, numberField(1, 77))), { type: "done", reason: "unrecognized_77" }],
  ["a field of a body", record(bytesField(done, bytesField(900, text), numberField(901, -5))), { type: "done" }],
  ["a field of the envelope", record(bytesField(done), numberField(900, 3)), { type: "done" }],
  ["a field further down", record(bytesField(assistantMessage, bytesField(usage, numberField(900, 3)))), { usage: {} }],
])("%s that is unknown is read, and written again as it came", (_, bytes, read) => {
  const events = decodeEvents(bytes);
  expect(events).toMatchObject([read]);
  expect(encodeEvents(events)).toEqual(bytes);

  const json = events.map((event) => JSON.stringify(eventToJson(event)));
  const archive = parseArchive(archiveText(Session.create({ id: "s", head: 1 }), json), "It");
  expect(encodeEvents(archive.records)).toEqual(bytes);
});

test("JSON with names that are unknown is read, but never stored without its content", () => {
  expect(Node.fromJSON({ state: "asleep" }).state).toBe("asleep");
  const json = { type: "dreamt", sessionId: "s", seq: 1, of: "sheep" };
  expect(eventFromJson(json)).toMatchObject({ type: "unrecognized", seq: 1 });
  const archive = archiveText(Session.create({ id: "s", head: 1 }), [JSON.stringify(json)]);
  expect(() => parseArchive(archive, "It")).toThrow("record 1 is of a type that this Baton doesn't know");
});

test("an unknown field doesn't follow its message's other fields into another type", () => {
  const profile = NodeProfile.decode(numberField(900, 3));
  expect(encode(Node, { ...Node.create(), ...profile })).toHaveLength(0);
});

test("a request loses its unknown fields, and is refused for an unknown enum value", () => {
  expect(NodeProfile.decode(new StrictReader(numberField(900, 3)))).toEqual(NodeProfile.create());
  expect(() => NodeProfile.decode(new StrictReader(numberField(1, 77)))).toThrow("Unrecognized enum value 77");
});
