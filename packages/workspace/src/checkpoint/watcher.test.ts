import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { createRequire } from "node:module";
import { dirname } from "node:path";
import { limits } from "@baton/protocol";
import { beforeAll, describe, expect, test, vi } from "vitest";
import { capture, directory, git, noChanges, repository } from "../../test/support.ts";

vi.mock("node:fs", async (original) => {
  const real = await original<typeof fs>();
  return { ...real, readdirSync: vi.fn(real.readdirSync) };
});

const padding = Object.fromEntries(Array.from({ length: limits.watcher.fromFiles }, (_, at) => [`pad/${at}`, ""]));
const overflow = "for n in $(seq $(cat /proc/sys/fs/inotify/max_queued_events)); do : > a; : > sub/b; done";
const mapAndWrite = `
  const libc = require(process.env.KOFFI).load(null);
  const mapped = libc.func("void *mmap(void *, size_t, int, int, int, long)")(null, 1, 3, 1, fs.openSync("a", "r+"), 0);
  libc.func("void *memset(void *, int, size_t)")(mapped, 77, 1);`;

describe.runIf(process.platform === "linux")("after a command, the watcher's checkpoint equals a scan's", () => {
  let root: string;
  let run: (command: string) => Promise<{ scanned: boolean }>;

  beforeAll(async () => {
    root = repository({ ...padding, a: "a", "sub/b": "b", "sub/deep/c": "c", ".gitignore": "out/\n*.log\n" });
    const env = { ...process.env, ELSEWHERE: directory(), KOFFI: createRequire(import.meta.url).resolve("koffi") };
    const { session, tracker } = await capture(root);
    run = async (command) => {
      execFileSync("bash", ["-ec", command], { cwd: root, env });
      vi.mocked(fs.readdirSync).mockClear();
      await session.commit(tracker, "command");
      const scanned = vi.mocked(fs.readdirSync).mock.calls.some(([path]) => path === `${root}/pad`);
      // A tracker that knows nothing reads every file.
      const { changes } = await session.track(root).checkpoint();
      expect(changes).toMatchObject(noChanges);
      return { scanned };
    };
    await run("true");
  });

  // In order: each row finds what the rows before it left.
  test.each([
    ["nothing", "true", false],
    ["a write as its last act", "printf x > a", false],
    ["a new file, and a change of mode", "echo n > sub/new; chmod +x sub/b", false],
    ["a file put in another's place", "sed -i s/x/y/ a", false],
    ["a write to that one", "printf z >> a", false],
    ["a deletion", "rm sub/new", false],
    ["new directories", "mkdir -p n/e/w; echo 1 > n/e/w/f", false],
    ["a write in them", "echo 2 > n/e/w/f; touch n/e/g", false],
    ["ignored files", "mkdir out; echo 1 > out/x; echo 1 > a.log", false],
    ["a hard link from outside", 'ln a "$ELSEWHERE/a"', false],
    ["a write through it", 'echo through >> "$ELSEWHERE/a"', false],
    ["a hard link inside", "ln sub/b twin", false],
    ["a write to one of the two", "echo both >> twin", false],
    ["a write to a mapped file", `node -e '${mapAndWrite}'`, false],
    ["a link", "ln -s a link", true],
    ["a renamed parent", "mv sub moved; echo 1 >> moved/deep/c", true],
    ["a write under its new name", "echo 2 >> moved/deep/c", false],
    ["two directories swapped", "mv moved t; mv n moved; mv t sub", true],
    ["a write in each", "echo 3 >> sub/deep/c; echo 3 >> moved/e/w/f", false],
    ["a new rule", "echo 'out/' > .gitignore", true],
    ["a commit", "git add -A; git commit -qm more", true],
    ["an overflow of the queue", `${overflow}; echo last > sub/deep/c`, true],
    ["a write after it", "echo again > sub/deep/c", false],
  ])("%s", async (_, command, scanned) => {
    expect(await run(command)).toEqual({ scanned });
  });

  test("a directory above the root that is swapped for a copy", async () => {
    const parent = JSON.stringify(dirname(root));
    const swap = `mv ${parent} ${parent}.old; cp -a ${parent}.old ${parent}; echo copy > ${JSON.stringify(root)}/a`;
    expect(await run(swap)).toEqual({ scanned: true });
  });

  test("a commit in the repository around the root", async () => {
    const outer = repository(Object.fromEntries(Object.keys(padding).map((path) => [`part/${path}`, ""])));
    const { session, tracker } = await capture(`${outer}/part`);
    await session.commit(tracker, "command");
    git(outer, "switch", "-c", "other");
    const scan = await session.track(`${outer}/part`).checkpoint();
    expect((await session.commit(tracker, "command")).root).toBe(scan.root);
    expect(scan.changes.changed.size).toBeGreaterThan(0);
  });
});
