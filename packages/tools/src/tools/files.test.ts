import { execFileSync } from "node:child_process";
import { chmodSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { limits } from "@baton/protocol";
import { applyPatch, createTwoFilesPatch, FILE_HEADERS_ONLY } from "diff";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { diffOf } from "../files/diff.ts";
import { replaceText } from "../files/replace.ts";
import { fixture, png } from "../testing.ts";

const numbered = (length: number) => Array.from({ length }, (_, index) => `line ${index + 1}\n`).join("");

describe("read_file", () => {
  test.each([
    ["UTF-8", "ţară\n中文\n"],
    ["a BOM and CRLF", "\uFEFFţară\r\n中文\r\n"],
    ["UTF-16", Buffer.from("\uFEFFţară\r\n中文\r\n", "utf16le")],
    ["UTF-16BE", Buffer.from("\uFEFFţară\r\n中文\r\n", "utf16le").swap16()],
  ])("reads %s as plain text", async (_, content) => {
    const { run } = await fixture({ files: { "é b.txt": content } });
    expect(await run("read_file", { path: "é b.txt", offset: null })).toEqual({
      status: "success",
      output: "ţară\n中文\n",
    });
  });

  test.each([
    [Buffer.from("café", "latin1"), /^\[a has characters that are not UTF-8.*\ncaf\ufffd$/],
    [Buffer.from("text", "utf16le"), /UTF-16 without a byte order mark/],
  ])("names what it can't decode in %o", async (a, output) => {
    const { run } = await fixture({ files: { a } });
    expect((await run("read_file", { path: "a" })).output).toMatch(output);
  });

  test("keeps characters whole between reads", async () => {
    const text = `a${"😀".repeat(5000)}`;
    const { run } = await fixture({ files: { a: text, b: Buffer.from(`\uFEFFa${text}`, "utf16le").swap16() } });
    expect((await run("read_file", { path: "a" })).output).toBe(text);
    expect((await run("read_file", { path: "b" })).output).toBe(`a${text}`);
  });

  test("pages through a long file without losing a line", async () => {
    const content = numbered(60_000);
    const { run } = await fixture({ files: { a: content } });
    let seen = "";
    for (let offset = 1; offset; ) {
      const { output } = await run("read_file", { path: "a", offset, limit: 50_000 });
      expect(output.length).toBeLessThan(limits.toolOutputBytes + 100);
      seen += output.replace(/\[Lines.*$/, "");
      offset = Number(/offset (\d+)/.exec(output)?.[1]);
    }
    expect(seen).toBe(content);
    expect((await run("read_file", { path: "a", offset: 7, limit: 1 })).output).toBe(
      "line 7\n[Lines 7-7 are shown. Go on with offset 8.]",
    );
  });

  test("cuts a huge line between characters", async () => {
    const { run } = await fixture({ files: { a: `x${"中".repeat(500_000)}\nnext` } });
    expect((await run("read_file", { path: "a" })).output).toMatch(/^x中{16000,16384}\n\[Line 1 is cut.*offset 2/);
    expect((await run("read_file", { path: "a", offset: 2 })).output).toBe("next");
  });

  test("shows images by their content, and only names other binary files", async () => {
    const { run } = await fixture({ files: { shot: png, "a.png": Buffer.from([1, 0, 2]) } });
    expect((await run("read_file", { path: "shot" })).images).toEqual([
      { name: "shot", mediaType: "image/png", bytes: png },
    ]);
    expect(await run("read_file", { path: "a.png" })).toEqual({
      status: "success",
      output:
        "[a.png (unknown type, 3 bytes) has NUL bytes, as a binary file does, or UTF-16 without a byte order mark. It is not shown.]",
    });
  });

  test.each([
    [{ path: "gone" }, "gone: no such file or directory."],
    [{ path: "d" }, "d is a directory. Use list_directory."],
    [{ path: "pipe" }, "pipe is a device, pipe or socket, not a file."],
    [{ path: "d/a", offset: 3 }, "offset 3 is past the end: the file has 2 lines."],
    [{ path: "d/b", offset: 9 }, "offset 9 is past the end: the file has 2 lines."],
  ])("explains %j", async (input, output) => {
    const { run, root } = await fixture({ files: { "d/a": "1\n2\n", "d/b": "1\n2" } });
    execFileSync("mkfifo", [join(root, "pipe")]);
    expect(await run("read_file", input)).toEqual({ status: "error", output });
  });
});

describe("write_file", () => {
  test("creates directories, and takes 2 MB", async () => {
    const { run, root } = await fixture();
    const content = "é".repeat(1_000_000);
    expect(await run("write_file", { path: join(root, "a/b/c"), content })).toEqual({
      status: "success",
      output: "Wrote 2000000 bytes to a/b/c.",
      changed: ["a/b/c"],
    });
    expect(readFileSync(join(root, "a/b/c"), "utf8")).toBe(content);
  });

  test.each(["", "b\n", "a longer line\n"])("replaces a file with %j and keeps its mode", async (content) => {
    const { run, root } = await fixture({ files: { a: "before\n" } });
    chmodSync(join(root, "a"), 0o750);
    expect((await run("write_file", { path: "a", content })).diff).toContain("-before\n");
    expect(readFileSync(join(root, "a"), "utf8")).toBe(content);
    expect(statSync(join(root, "a")).mode & 0o777).toBe(0o750);
  });
});

describe("edit_file", () => {
  const latin1 = (text: string) => Buffer.from(text, "latin1");
  const utf16 = (text: string) => Buffer.from(`\uFEFF${text}`, "utf16le");
  test.each([
    ["a BOM and CRLF", "\uFEFFa\r\nb\r\nc\r\n", "a\nb", "x\ny\nz", "\uFEFFx\r\ny\r\nz\r\nc\r\n"],
    ["mixed line ends", "a\r\nb\nc\r\nd\n", "a\nb\nc\nd", "a\nb\nC\nd", "a\r\nb\nC\r\nd\n"],
    ["CRLF with no final line end", "a\r\nb", "b", "b\nc", "a\r\nb\r\nc"],
    ["LF, given CRLF", "a\nb\n", "a\r\nb", "b\r\na", "b\na\n"],
    ["accents", "ţară 中", "ă 中", "â 文", "ţarâ 文"],
    ["dollar signs", "a", "a", "$& $1 $$", "$& $1 $$"],
    ["bytes that aren't UTF-8", latin1("caf\xe9 = 1"), "1", "2", latin1("caf\xe9 = 2")],
    ["UTF-16", utf16("é\r\nb\r\n"), "é\nb", "中\nc", utf16("中\r\nc\r\n")],
    ["UTF-16BE", utf16("é\r\nb\r\n").swap16(), "é\nb", "中\nc", utf16("中\r\nc\r\n").swap16()],
  ])("keeps every other byte of a file with %s", async (_, before, old_text, new_text, after) => {
    const { run, root } = await fixture({ files: { a: before } });
    expect(await run("edit_file", { path: "a", old_text, new_text })).toMatchObject({
      status: "success",
      changed: ["a"],
    });
    expect(readFileSync(join(root, "a"))).toEqual(Buffer.from(after));
  });

  test.each([
    ["an accent in Windows-1252", latin1("caf\xe9 = 1"), "edit_file", { old_text: "1", new_text: "thé" }],
    ["half a Shift JIS character", latin1("\x95\x5c"), "edit_file", { old_text: "\\", new_text: "/" }],
    [
      "UTF-16 with a byte appended",
      Buffer.concat([utf16("a"), latin1("\n")]),
      "edit_file",
      { old_text: "a", new_text: "b" },
    ],
    ["writing back what was unreadable", latin1("caf\xe9 = 1"), "write_file", { content: "caf\ufffd = 2" }],
  ])("refuses %s", async (_, a, tool, input) => {
    const { run, root } = await fixture({ files: { a } });
    expect(await run(tool, { path: "a", ...input })).toMatchObject({
      status: "error",
      output: expect.stringContaining("UTF-"),
    });
    expect(readFileSync(join(root, "a"))).toEqual(a);
  });

  test("agrees with a plain replacement, up to line ends", () => {
    const text = (minLength = 0) => fc.string({ unit: fc.constantFrom("a", "é", "è", "\n", "\r\n"), minLength });
    const lf = (value: string) => value.replaceAll("\r\n", "\n");
    fc.assert(
      fc.property(text(), text(1), text(), text(), (head, oldText, tail, newText) => {
        const before = head + oldText + tail;
        const { content } = replaceText(Buffer.from(before), { oldText, newText, all: true });
        expect(lf(content.toString())).toBe(lf(before).replaceAll(lf(oldText), lf(newText)));
      }),
      { numRuns: 1000 },
    );
  });

  test("gives a unified diff", async () => {
    const { run } = await fixture({ files: { a: numbered(20) } });
    expect((await run("edit_file", { path: "a", old_text: "line 10", new_text: "ten" })).diff).toBe(
      "--- a/a\n+++ b/a\n@@ -7,7 +7,7 @@\n line 7\n line 8\n line 9\n-line 10\n+ten\n line 11\n line 12\n line 13\n",
    );
  });

  test("the diff of a long file applies to it", () => {
    const before = numbered(3000);
    const position = fc.nat(before.length);
    fc.assert(
      fc.property(position, fc.nat(40), fc.constantFrom("x", "x\n", "\nx\ny"), (at, length, inserted) => {
        const after = before.slice(0, at) + inserted + before.slice(at + length);
        const diff = diffOf("a", Buffer.from(before), Buffer.from(after)) ?? "";
        expect(diff).toBe(
          createTwoFilesPatch("a/a", "b/a", before, after, undefined, undefined, {
            context: 3,
            headerOptions: FILE_HEADERS_ONLY,
          }),
        );
        expect(applyPatch(before, diff)).toBe(after);
      }),
    );
  });

  test.each([
    ["x", /more than once, first at lines 1 and 3/],
    ["  y\nx", /first line is at line 2, but indentation/],
    ["z", /not in the file. Read/],
  ])("refuses %j and changes nothing", async (old_text, reason) => {
    const { run, root } = await fixture({ files: { a: "x\n\ty\nx\n" } });
    const outcome = await run("edit_file", { path: "a", old_text, new_text: "new" });
    expect(outcome).toMatchObject({ status: "error", output: expect.stringMatching(reason) });
    expect(readFileSync(join(root, "a"), "utf8")).toBe("x\n\ty\nx\n");
  });
});

describe("finding", () => {
  const files = {
    ".gitignore": "build/\n",
    ".git/config": "needle",
    "build/out.ts": "needle",
    "top.ts": "-needle\r\n",
    "src/é b.ts": "hay\nneedle\n",
    "src/deep/.c.js": "NEEDLE",
    "src/blob": Buffer.from("\0needle"),
  };
  test.each([
    ["list_directory", { path: "src" }, "blob\ndeep/\né b.ts"],
    ["glob_files", { pattern: "**/*.ts" }, "src/é b.ts\ntop.ts"],
    ["glob_files", { pattern: "**/*" }, ".gitignore\nsrc/blob\nsrc/deep/.c.js\nsrc/é b.ts\ntop.ts"],
    ["glob_files", { pattern: "./src/**/*.{js,ts}" }, "src/deep/.c.js\nsrc/é b.ts"],
    ["glob_files", { pattern: "src/? b.ts" }, "src/é b.ts"],
    ["glob_files", { pattern: "build/*" }, "build/out.ts"],
    ["glob_files", { pattern: "top.ts" }, "top.ts"],
    ["glob_files", { pattern: "*.js" }, 'No files match. Use "**/" to look in subdirectories.'],
    ["search_files", { pattern: "needle$" }, "src/é b.ts:2:needle\ntop.ts:1:-needle"],
    ["search_files", { pattern: "-needle", path: "top.ts" }, "top.ts:1:-needle"],
    ["search_files", { pattern: "(?i)needle", path: "src", glob: "*.js" }, "src/deep/.c.js:1:NEEDLE"],
    ["search_files", { pattern: "thread" }, "No matches."],
    ["search_files", { pattern: "needle", glob: "*.none" }, "No matches."],
  ])("%s %j", async (name, input, output) => {
    const { run } = await fixture({ files });
    expect(await run(name, input)).toEqual({ status: "success", output });
  });

  test("explains a broken expression", async () => {
    const { run } = await fixture({ files });
    const outcome = await run("search_files", { pattern: "a(" });
    expect(outcome).toMatchObject({ status: "error", output: expect.stringContaining("unclosed group") });
  });

  test("caps results, and says so", async () => {
    const many = Object.fromEntries(Array.from({ length: 1100 }, (_, index) => [`f${index}`, "x\n"]));
    const { run } = await fixture({ files: { ...many, wide: `y${"z".repeat(1_000_000)}` } });
    for (const name of ["list_directory", "glob_files", "search_files"]) {
      const input = { list_directory: {}, glob_files: { pattern: "*" }, search_files: { pattern: "x" } }[name] ?? {};
      const lines = (await run(name, input)).output.split("\n");
      expect(lines).toHaveLength(limits.maxListedItems + 1);
      expect(lines.at(-1)).toContain("Only 1000 are shown");
    }
    expect((await run("search_files", { pattern: "y" })).output).toMatch(/^wide:1:yz{299} \[/);
  });
});

test.each([
  ["read_file", { file: "a" }, /path: .*expected string.*"file".*read_file takes \{path, offset\?, limit\?\}/],
  ["read_file", { path: "a\0b" }, /NUL/],
  ["bash", { command: "ls", timeout_seconds: 120_000 }, /timeout_seconds: .*3600/],
  ["edit_file", { path: "a", old_text: "", new_text: "b" }, /write_file creates files/],
  ["readfile", {}, /Did you mean read_file/],
])("%s %j is invalid", async (name, input, message) => {
  const { judge } = await fixture();
  expect(await judge(name, input)).toEqual({ verdict: "invalid", message: expect.stringMatching(message) });
});
