import { once } from "node:events";
import {
  closeSync,
  fstatSync,
  mkdtempSync,
  openSync,
  readdirSync,
  readFileSync,
  readSync,
  realpathSync,
  rmSync,
  writeSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { PipePool } from "../commands/pipes.ts";
import { loadLibcSpawner, nodeSpawner, type Spawner } from "./spawner.ts";

async function run(spawner: Spawner, script: string, { env = {}, below = "" } = {}) {
  const directory = realpathSync(mkdtempSync(join(tmpdir(), "baton-spawn-")));
  onTestFinished(() => rmSync(directory, { recursive: true }));
  const outputFd = openSync(join(directory, "output"), "w");
  onTestFinished(() => closeSync(outputFd));
  const cwd = join(directory, below);
  const child = spawner.spawn(["bash", "--norc", "-c", script], {
    cwd,
    env: { PATH: process.env.PATH, ...env },
    outputFd,
  });
  child.stdin?.on("error", () => {}).end("typed");
  const exit = await once(child, "exit");
  return { exit, output: readFileSync(join(directory, "output"), "utf8").replaceAll(directory, "DIR") };
}

describe.runIf(process.platform === "linux")("the C library starts a shell as Node does", async () => {
  const libcSpawner = process.platform === "linux" ? await loadLibcSpawner() : nodeSpawner;

  test.each([
    ["its streams and status", "cat; echo out; echo err >&2; exit 200"],
    ["its directory and environment", "pwd; env | grep -v ^PATH | sort"],
    ["its signals", "grep -E '^Sig(Ign|Blk)' /proc/self/status"],
    ["its descriptors", "ls /proc/$$/fd; true"],
    ["its session", "read -ra stat < /proc/$$/stat; echo $((stat[4] == $$)) $((stat[5] == $$))"],
    ["an abort", "ulimit -c 0; kill -ABRT $$"],
  ])("%s", async (_, script) => {
    const options = { env: { TEXT: "数据 = x", EMPTY: "", UNSET: undefined } };
    expect(await run(libcSpawner, script, options)).toEqual(await run(nodeSpawner, script, options));
  });

  test("many that end at once are all heard of, and leave no descriptor open", async () => {
    const before = readdirSync("/proc/self/fd").length;
    const codes = Array.from({ length: 30 }, (_, code) => code);
    const results = await Promise.all(codes.map((code) => run(libcSpawner, `cat; exit ${code}`)));
    expect(results.map(({ exit }) => exit[0])).toEqual(codes);
    await expect.poll(() => readdirSync("/proc/self/fd").length).toBe(before + codes.length);
  });

  test("a missing directory, or a NUL in a variable, is an error", async () => {
    await expect(run(libcSpawner, "true", { below: "missing" })).rejects.toMatchObject({ code: "ENOENT" });
    await expect(run(libcSpawner, "true", { env: { A: "a\0b" } })).rejects.toThrow(/null bytes/);
  });
});

test("where the C library is out of reach, pipes are still real ones", async () => {
  const pool = new PipePool();
  onTestFinished(() => pool.close());
  const pipe = await pool.take(Promise.resolve(nodeSpawner));
  pool.release(pipe);
  writeSync(pipe.writeFd, "abc");
  expect([fstatSync(pipe.writeFd).isFIFO(), readSync(pipe.readFd, Buffer.alloc(9))]).toEqual([true, 3]);
});
