import { execFileSync } from "node:child_process";
import { chmodSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { limits } from "@baton/protocol";
import { applyPatch, createTwoFilesPatch, FILE_HEADERS_ONLY } from "diff";
import fc from "fast-check";
import sharp from "sharp";
import { describe, expect, test } from "vitest";
import { diffOf } from "../files/diff.ts";
import { replaceText } from "../files/replace.ts";
import { fixture, pdfOf, png, quietly } from "../testing.ts";

const numbered = (length: number) => Array.from({ length }, (_, index) => `line ${index + 1}\n`).join("");

describe("read_file", () => {
  test.each([
    ["UTF-8", "ţară\n中文\n"],
    ["a BOM and CRLF", "\uFEFFţară\r\n中文\r\n"],
    ["UTF-16", Buffer.from("\uFEFFţară\r\n中文\r\n", "utf16le")],
    ["UTF-16BE", Buffer.from("\uFEFFţară\r\n中文\r\n", "utf16le").swap16()],
  ])("reads %s as plain text", async (_, content) => {
    const { run } = await fixture({ files: { "é b.txt": content } });
    expect(await run("read_file", { path: "é b.txt", offset: null })).toMatchObject({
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
    expect(await run("read_file", { path: "a.png" })).toMatchObject({
      status: "success",
      output:
        "[a.png (unknown type, 3 bytes) has NUL bytes, as a binary file does, or UTF-16 without a byte order mark. It is not shown.]",
    });
  });

  test("gives a PDF's text by pages", async () => {
    const { run } = await fixture({ files: { "a.pdf": pdfOf(["One", "", "Three"]), "b.pdf": "%PDF-1.4 cut" } });
    expect((await run("read_file", { path: "a.pdf", limit: 2 })).output).toBe(
      "[Page 1 of 3]\nOne\n\n[Page 2 of 3]\n[No text was found. It may be a scan.]\n\n[Go on with offset 3.]",
    );
    expect((await run("read_file", { path: "a.pdf", offset: 3 })).output).toBe("[Page 3 of 3]\nThree");
    expect((await run("read_file", { path: "b.pdf" })).output).toMatch(/^The PDF can't be read: Invalid PDF/);
  });

  test("scales a large photo to fit, upright", async () => {
    const create = { width: 3000, height: 1500, channels: 3, background: "red" } as const;
    const photo = await sharp({ create }).withMetadata({ orientation: 6 }).jpeg().toBuffer();
    const { run } = await fixture({ files: { a: Buffer.concat([photo, Buffer.alloc(12_000_000)]) } });
    const { images: [image] = [] } = await run("read_file", { path: "a" });
    expect(await sharp(image?.bytes).metadata()).toMatchObject({ format: "jpeg", width: 1000, height: 2000 });
    expect(image?.bytes.length).toBeLessThan(limits.fittedImage.scaledBytes);
  });

  test.each([
    [{ path: "d/a", offset: "2", limit: "" }, "2\n"],
    [{ file_path: "d/a" }, "1\n2\n"],
    [{ path: "Bob's/Shot at 9.41 AM" }, "shot"],
    [{ path: "caf\u00e9" }, "coffee"],
    [{ path: "a-b" }, "a-b: no such file or directory."],
    [{ path: "D/Readme.txt" }, "D/Readme.txt: no such file or directory. The nearest is d/README.md."],
  ])("takes %j for what it can only mean", async (input, output) => {
    const twins = { "a\u2013b": "", "a\u2014b": "" };
    const alike = { "Bob\u2019s/Shot at 9.41\u202fAM": "shot", "cafe\u0301": "coffee" };
    const { run } = await fixture({ files: { "d/a": "1\n2\n", "d/README.md": "", ...twins, ...alike } });
    expect((await run("read_file", input)).output.slice(0, output.length)).toBe(output);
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
      file: { path: "a/b/c", version: expect.any(String) },
    });
    expect(readFileSync(join(root, "a/b/c"), "utf8")).toBe(content);
  });

  test.each(["", "b\n", "a longer line\n"])("replaces a file with %j and keeps its mode", async (content) => {
    const { run, root } = await fixture({ files: { a: "before\n" } });
    chmodSync(join(root, "a"), 0o750);
    await run("read_file", { path: "a" });
    expect((await run("write_file", { path: "a", content })).diff).toContain("-before\n");
    expect(readFileSync(join(root, "a"), "utf8")).toBe(content);
    expect(statSync(join(root, "a")).mode & 0o777).toBe(0o750);
  });

  const utf16 = (text: string) => Buffer.from(`\uFEFF${text}`, "utf16le");
  test.each([
    ["CRLF", "a\r\nb\r\n", "a\r\nx\r\nb\r\n"],
    ["a BOM", "\uFEFFa\nb\n", "\uFEFFa\nx\nb\n"],
    ["mixed line ends", "a\r\nb\nc\r\n", "a\r\nx\r\nb\n"],
    ["UTF-16", utf16("a\r\n"), utf16("a\r\nx\r\nb\r\n")],
    ["UTF-16BE", utf16("a\n").swap16(), utf16("a\nx\nb\n").swap16()],
  ])("keeps a file's %s", async (_, a, after) => {
    const { run, root } = await fixture({ files: { a } });
    await run("read_file", { path: "a" });
    expect((await run("write_file", { path: "a", content: "a\nx\nb\n" })).output).toContain("It keeps its");
    expect(readFileSync(join(root, "a"))).toEqual(Buffer.from(after));
  });

  test.each([
    ["read", ""],
    ["read edit", ""],
    ["read write", ""],
    ["read touch", ""],
    ["read user read", ""],
    ["empty", ""],
    ["read user", "stale"],
    ["read command", "stale"],
    ["read user edit", "stale"],
    ["read write user", "stale"],
    ["touch", ""],
    ["ignore", "Read it"],
    ["ignore edit", "Read it"],
    ["ignore read", ""],
  ])("after %s, replacing a file is refused with %j", async (steps, refusal) => {
    const { run, root } = await fixture({ files: { a: "one\ntwo\n" } });
    const actions: Record<string, () => unknown> = {
      read: () => run("read_file", { path: "a" }),
      edit: () => run("edit_file", { path: "a", old_text: "one", new_text: "1" }),
      write: () => run("write_file", { path: "a", content: "written\n" }),
      command: () => run("bash", { command: "echo more >> a" }),
      touch: () => writeFileSync(join(root, "a"), "one\ntwo\n"),
      user: () => writeFileSync(join(root, "a"), "one\nTWO\n"),
      ignore: () => run("bash", { command: "git init -q; echo a > .gitignore" }),
      empty: () => writeFileSync(join(root, "a"), ""),
    };
    for (const step of steps.split(" ")) await actions[step]?.();
    const before = readFileSync(join(root, "a"), "utf8");
    expect((await run("write_file", { path: "a", content: "new" })).output).toContain(refusal || "Wrote");
    expect(readFileSync(join(root, "a"), "utf8")).toBe(refusal ? before : "new");
  });

  test.each([true, false])(
    "an approval shows the diff, and an edit made while it waits is kept (read: %s)",
    async (isRead) => {
      const { run, judge, root } = await fixture({ files: { a: "one\r\ntwo\r\n" } });
      if (isRead) await run("read_file", { path: "a" });
      const call = await judge("write_file", { path: "a", content: "one\n2\n" });
      expect(call).toMatchObject({ verdict: "ask", summary: "Replace a (6 bytes)\n@@ -1,2 +1,2 @@\n one\n-two\n+2" });
      writeFileSync(join(root, "a"), "mine");
      expect("run" in call && (await call.run(quietly())).output).toContain("stale");
      expect(readFileSync(join(root, "a"), "utf8")).toBe("mine");
    },
  );

  test("an unread file outside the workspace is neither shown nor replaced", async () => {
    const { run, judge, base } = await fixture();
    writeFileSync(join(base, "a"), "private");
    const input = { path: "../a", content: "x" };
    expect(await judge("write_file", input)).toMatchObject({ summary: `Write ${base}/a (1 byte)\n+x` });
    expect((await run("write_file", input)).output).toContain("Read it");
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
    ["a curly quote", "It’s a – “b”.\r\n", 'It\'s a - "b"', 'It\'s c - "b"', "It’s c – “b”.\r\n"],
    ["a straight quote", "It's old", "It’s old", "It’s new", "It's new"],
    ["other spaces and an ellipsis", "a\u00a0b\u200b… c", "a b... c", "a b... d", "a\u00a0b\u200b… d"],
    ["a separate accent", "cafe\u0301 1", "caf\u00e9 1", "caf\u00e9 2", "cafe\u0301 2"],
    ["an exact match beside a look-alike", "It’s It's", "It's", "x", "It’s x"],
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
    ["  y\nx", /nearest text is at line 2.*:\n\ty\nx$/],
    ["z", /not in the file. Read/],
  ])("refuses %j and changes nothing", async (old_text, reason) => {
    const { run, root } = await fixture({ files: { a: "x\n\ty\nx\n" } });
    const outcome = await run("edit_file", { path: "a", old_text, new_text: "new" });
    expect(outcome).toMatchObject({ status: "error", output: expect.stringMatching(reason) });
    expect(readFileSync(join(root, "a"), "utf8")).toBe("x\n\ty\nx\n");
  });
});

test.each([
  ["a’s\na‘s\n", "a's", /several texts look like it.*\nLine 1:\na’s\nLine 2:\na‘s$/],
  ["a’s\na’s\n", "a's", /more than once/],
  ["caf\u00e9\n", "cafe", /not in the file/],
  ["a\nconst total = sum(rows);\nb\n", "const totals = sum(row);", /at line 2.*:\nconst total = sum\(rows\);$/],
])("edit_file guesses nothing in %j for %j", async (a, old_text, output) => {
  const { run } = await fixture({ files: { a } });
  expect(await run("edit_file", { path: "a", old_text, new_text: "x" })).toEqual({
    status: "error",
    output: expect.stringMatching(output),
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
