import { expect, test } from "vitest";
import { coerceInput } from "./coerce.ts";

const list = { type: "array", items: { type: "object", properties: { n: { type: "integer" } } } };

test.each([
  [{ type: "integer" }, "2", 2],
  [{ type: "number" }, " 1.5 ", 1.5],
  [{ type: "integer" }, "", undefined],
  [{ type: "string" }, null, undefined],
  [{ type: "boolean" }, "False", false],
  [{ type: "boolean" }, 1, true],
  [{ type: "string" }, 42, "42"],
  [{ type: "string" }, ["ls"], "ls"],
  [{ type: "string", enum: ["kill", "output"] }, "Kill", "kill"],
  [list, '[{"n": "1"}]', [{ n: 1 }]],
  [list, { n: 1 }, [{ n: 1 }]],
])("%j takes %j as %j", (schema, given, meant) => {
  expect(coerceInput({ field: given }, { properties: { field: schema } }).field).toEqual(meant);
});

test.each([
  [{ type: "integer" }, "2 lines"],
  [{ type: "integer" }, "1234567890123456789"],
  [{ type: "boolean" }, "maybe"],
  [{ type: "string" }, ""],
  [{ type: "string" }, "[1]"],
  [{ type: "string" }, 1.1],
  [{ type: "string" }, ["ls", "-l"]],
  [{ type: ["string", "number", "null"] }, "2"],
  [{ type: ["string", "null"] }, null],
  [list, "a, b"],
])("%j leaves %j as it is", (schema, given) => {
  expect(coerceInput({ field: given }, { properties: { field: schema } })).toEqual({ field: given });
});
