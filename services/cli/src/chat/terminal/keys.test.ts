import { emitKeypressEvents } from "node:readline";
import { PassThrough } from "node:stream";
import fc from "fast-check";
import { expect, test } from "vitest";
import { type Key, keyOf } from "./keys.ts";

function keysOf(input: string) {
  const keys: Key[] = [];
  const stream = new PassThrough();
  emitKeypressEvents(stream);
  stream.on("keypress", (_, keypress) => keys.push(keyOf(keypress)));
  stream.emit("data", Buffer.from(input));
  return keys;
}

test("no input puts a control character into what is typed, and ordinary text arrives whole", () => {
  const typed = (input: string) => keysOf(input).reduce((all, { text }) => all + text, "");
  const noise = fc.string({ unit: fc.constantFrom(..."\x1b\x9b\x07\0\r\n[]O;~12uaé😀"), size: "medium" });
  fc.assert(fc.property(noise, (input) => !/\p{Cc}/u.test(typed(input))));
  const ordinary = fc.string({ unit: fc.constantFrom(..."aZ 1[é中😀") });
  fc.assert(fc.property(ordinary, (input) => void expect(typed(input)).toBe(input)));
});
