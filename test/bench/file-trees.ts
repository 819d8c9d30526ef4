// The directories that the `files` suite moves.
import { execFileSync } from "node:child_process";
import { createCipheriv } from "node:crypto";
import * as fs from "node:fs";
import { dirname, join, relative } from "node:path";
import { projectRoot } from "../support/baton.ts";

export function git(cwd: string, ...args: string[]) {
  const settings = ["user.name=Bench", "user.email=bench@example.com", "gc.auto=0", "commit.gpgsign=false"];
  execFileSync("git", [...settings.flatMap((setting) => ["-c", setting]), ...args], { cwd, stdio: "ignore" });
}

function commitAll(root: string) {
  git(root, "init", "-b", "main");
  git(root, "add", "-A");
  git(root, "commit", "--no-verify", "-m", "all");
  git(root, "gc");
}

/** Up to 19,000 real files of 166 MB from this project's `node_modules`, committed and packed. */
export function makeRepository(root: string) {
  const [count, bytes] = [19_000, 166e6];
  const source = join(projectRoot, "node_modules");
  const paths = fs
    .readdirSync(source, { recursive: true, withFileTypes: true })
    .flatMap((item) => (item.isFile() ? [relative(source, join(item.parentPath, item.name))] : []))
    .filter((path) => !/^@baton|(^|\/)\./.test(path))
    .sort();
  const taken: string[] = [];
  let total = 0;
  for (const path of paths) {
    const { size } = fs.statSync(join(source, path));
    // A file is passed over if it would take the total too far ahead of the count.
    if (taken.length === count || total + size > Math.min(bytes, (bytes * taken.length) / count + 20e6)) continue;
    fs.mkdirSync(dirname(join(root, path)), { recursive: true });
    fs.copyFileSync(join(source, path), join(root, path));
    taken.push(path);
    total += size;
  }
  commitAll(root);
  return { files: taken.length, bytes: total, sample: taken[taken.length >> 1] as string };
}

/** Lines of base64: they repeat nothing, and barely compress. */
function textSource() {
  const cipher = createCipheriv("aes-128-ctr", Buffer.alloc(16), Buffer.alloc(16));
  return (size: number) => {
    const text = Buffer.from(cipher.update(Buffer.alloc(Math.ceil(size * 0.75))).toString("base64")).subarray(0, size);
    for (let at = 79; at < size; at += 80) text[at] = 10;
    return text;
  };
}

export function makeManyFiles(root: string, count: number) {
  const text = textSource();
  for (let at = 0; at < count; at++) {
    const path = join(root, `package-${Math.floor(at / 1000)}/module-${Math.floor(at / 20) % 50}/file-${at}.ts`);
    if (at % 20 === 0) fs.mkdirSync(dirname(path), { recursive: true });
    fs.writeFileSync(path, text(1000));
  }
  commitAll(root);
}

export function makeLargeFile(root: string, gigabytes: number) {
  const text = textSource();
  fs.mkdirSync(root, { recursive: true });
  for (let at = 0; at < gigabytes * 125; at++) fs.appendFileSync(join(root, "large"), text(8e6));
}
