import { expect, test } from "vitest";
import { compileSchema, fitToSchema } from "./output-schema.ts";

const schema = JSON.stringify({
  type: "object",
  additionalProperties: false,
  properties: { id: { type: "integer" }, day: { type: "string", format: "date" } },
});

test.each([
  [' {"id": 12345678901234567890}\n', { output: '{"id": 12345678901234567890}' }],
  ['It is:\r\n```json\r\n{"id": 1}\r\n```\r\nAnything else?', { output: '{"id": 1}' }],
  [
    '{"day": "soon", "more": 1}',
    { misfit: 'the answer must NOT have additional properties: "more"; /day must match format "date"' },
  ],
  ["", { misfit: expect.stringContaining("not JSON") }],
])("the answer %j", (answer, fit) => expect(fitToSchema(answer, schema)).toEqual(fit));

test("each draft is read by its own rules", () => {
  const tuple = { $schema: "http://json-schema.org/draft-07/schema#", items: [{ type: "string" }] };
  expect(fitToSchema("[1]", JSON.stringify(tuple))).toEqual({ misfit: "/0 must be string" });
  expect(fitToSchema("[1]", JSON.stringify({ prefixItems: tuple.items }))).toEqual({ misfit: "/0 must be string" });
  expect(fitToSchema("1", '{"$async": true, "type": "string"}')).toHaveProperty("misfit");
});

test.each([
  ["{", /JSON/],
  ["[]", /must be a JSON object/],
  ['{"type": "strng"}', /type must be equal to one of/],
  ['{"$ref": "other.json"}', /resolve reference other.json/],
  ['{"pattern": "("}', /regular expression/],
  ['{"$schema": "http://json-schema.org/draft-04/schema#"}', /draft 2020-12/],
])("the schema %s is refused", (text, cause) => expect(() => compileSchema(text)).toThrow(cause));

test("a pattern that would never finish is cut short", () => {
  expect(fitToSchema(`"${"a".repeat(60)}!"`, '{"pattern": "^(a+)+$"}')).toEqual({
    misfit: expect.stringContaining("timed out"),
  });
});
