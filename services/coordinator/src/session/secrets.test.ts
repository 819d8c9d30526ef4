import { SetSecretRequest } from "@baton/protocol";
import { expect, test } from "vitest";
import { checkSecret, mergeSecrets } from "./secrets.ts";

test.each([
  [{ name: "1A" }, "that of a variable"],
  [{ name: "LD_PRELOAD" }, "changes how commands are started"],
  [{ name: "BASH_ENV" }, "changes how commands are started"],
  [{ value: "" }, "empty"],
  [{ value: " abc " }, "--unmasked"],
  [{ value: "a\0bcd" }, "base64"],
  [{ value: "é".repeat(20_000) }, "32 KiB"],
])("secret %#, which is refused", (fields, cause) => {
  expect(() => checkSecret(SetSecretRequest.create({ name: "A", value: "value", ...fields }))).toThrow(cause);
});

test("a session's secrets add up, until none drops them", () => {
  expect(mergeSecrets(["A"], ["B", "A"])).toEqual(["A", "B"]);
  expect(mergeSecrets(["A"], ["none", "C"])).toEqual(["C"]);
});
