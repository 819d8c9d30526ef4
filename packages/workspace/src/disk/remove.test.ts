import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { expect, onTestFinished, test } from "vitest";
import { removeTree } from "./remove.ts";

function directory() {
  const path = fs.mkdtempSync(`${tmpdir()}/baton-remove-`);
  onTestFinished(() => fs.rmSync(path, { recursive: true }));
  return path;
}

test("removes a tree, and nothing that its links lead to", async () => {
  const top = directory();
  fs.mkdirSync(`${top}/tree/inner`, { recursive: true });
  fs.mkdirSync(`${top}/other`);
  fs.writeFileSync(`${top}/other/kept`, "");
  for (let at = 0; at < 100; at++) fs.writeFileSync(`${top}/tree/inner/${at}`, "");
  for (const link of ["tree/link", "link"]) fs.symlinkSync(`${top}/other`, `${top}/${link}`);

  for (const name of ["tree", "link", "absent"]) await removeTree(`${top}/${name}`);

  expect(fs.readdirSync(top, { recursive: true })).toEqual(["other", "other/kept"]);
});

test.runIf(process.platform === "linux")("removes a name that isn't UTF-8", async () => {
  const top = directory();
  fs.mkdirSync(`${top}/tree`);
  fs.writeFileSync(Buffer.concat([Buffer.from(`${top}/tree/`), Buffer.of(0xff)]), "");

  await removeTree(`${top}/tree`);

  expect(fs.readdirSync(top)).toEqual([]);
});
