import { expect, test } from "vitest";
import { directory } from "../../test/support.ts";
import { readWorkspaceFile } from "./workspace-file.ts";

const read = (text: string | Uint8Array) => readWorkspaceFile(directory({ ".baton/workspace.yaml": text }));

test("no file, an empty one and empty keys give the defaults", async () => {
  const results = [readWorkspaceFile(directory()), read(""), read("# nothing\n"), read("carry:\nsetup:\n")];
  expect(await Promise.all(results)).toEqual(results.map(() => ({ carry: [] })));
});

test.each(["utf8", "utf16le"] as const)("a file saved on Windows as %s is read", async (encoding) => {
  const text = "\uFEFFcarry:\r\n  - .env\r\n  - données\r\nsetup: npm ci\r\n";
  expect(await read(Buffer.from(text, encoding))).toEqual({ carry: [".env", "données"], setup: "npm ci" });
});

test.each([
  ["carry: .env", "workspace.yaml, line 1: carry must be a list of paths"],
  ["setup: x\ncary: []", "line 2: cary is not a setting"],
  ["carry: [../secret]", "carry.0 must be inside the workspace"],
  ["setup: [a, b]", "setup must be one command"],
  ["carry: [", "not valid YAML"],
])("%j is refused", async (text, message) => {
  await expect(read(text)).rejects.toMatchObject({ code: "invalid", message: expect.stringContaining(message) });
});
