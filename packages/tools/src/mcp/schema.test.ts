import { expect, test } from "vitest";
import { fitSchema } from "./schema.ts";

const string = { type: "string" };
const object = (properties: object, more = {}) => ({ type: "object", properties, ...more });

test.each([
  ["an array with no items", { type: "array" }, { type: "array", items: {} }],
  ["one among alternatives", { oneOf: [{ type: "array" }, string] }, { anyOf: [{ type: "array", items: {} }, string] }],
  ["a tuple", { type: "array", items: [string, string] }, { type: "array", items: string }],
  ["a reference", { $ref: "#/$defs/name", description: "d" }, { ...string, description: "d" }],
  ["a reference to nothing", { $ref: "https://example.com/schema" }, {}],
  ["a reference to the whole", { $ref: "#" }, { description: expect.stringContaining("same form") }],
  ["a constant", { const: "a" }, { enum: ["a"] }],
  ["a pattern", { ...string, pattern: "\\p{L}" }, { ...string, description: '(pattern: "\\\\p{L}")' }],
  ["keywords of other drafts", { type: "any", required: true, nullable: true, minimum: "1" }, {}],
  ["a boolean", true, {}],
  [
    "a need for what isn't there",
    object({ b: string }, { required: ["b", "c"] }),
    object({ b: string }, { required: ["b"] }),
  ],
  ["parts", { allOf: [object({ b: string }), object({ c: string })] }, object({ b: string, c: string })],
])("a property that is %s", (_, given, fitted) => {
  const { parameters } = fitSchema(object({ a: given }, { $schema: "draft-07", $defs: { name: string } }));
  expect(parameters).toEqual(object({ a: fitted }));
});

test.each([undefined, {}, { type: "object" }])("no parameters, as %j", (given) => {
  expect(fitSchema(given).parameters).toEqual(object({}));
});

test("alternatives at the top become one object", () => {
  const get = object({ action: { const: "get" }, id: string }, { required: ["action", "id"] });
  const list = object({ action: { const: "list" } }, { required: ["action"] });
  expect(fitSchema({ oneOf: [get, list], not: {} }).parameters).toEqual(
    object(
      { action: { anyOf: [{ enum: ["get"] }, { enum: ["list"] }] }, id: string },
      { required: ["action"], description: 'Give at least one of these sets: {action="get", id}, {action="list"}.' },
    ),
  );
});

test("keys that a provider refuses are renamed, and the server gets its own", () => {
  const inner = object({ 名: string });
  const given = { $top: string, _top: string, "ids[]": { type: "array", items: inner }, free: { type: "object" } };
  const { parameters, restore } = fitSchema(object(given, { required: ["$top"] }));
  expect(parameters).toMatchObject({ required: ["_top_2"], properties: { ids__: { items: object({ _: string }) } } });
  expect(restore({ _top_2: "a", _top: "b", ids__: [{ _: "c" }], free: { _top_2: "d" } })).toEqual({
    $top: "a",
    _top: "b",
    "ids[]": [{ 名: "c" }],
    free: { _top_2: "d" },
  });
});

test("references that double at each step are refused quickly", () => {
  const step = (index: number) => object({ a: { $ref: `#/$defs/${index + 1}` }, b: { $ref: `#/$defs/${index + 1}` } });
  expect(() => fitSchema({ $ref: "#/$defs/0", $defs: Array.from({ length: 30 }, (_, index) => step(index)) })).toThrow(
    "too large",
  );
});
