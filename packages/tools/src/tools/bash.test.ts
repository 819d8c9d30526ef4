import { execFileSync, spawnSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { limits } from "@baton/protocol";
import { expect, onTestFinished, test, vi } from "vitest";
import { fixture, quietly, sleeper } from "../testing.ts";

const idIn = (output: string) => /id "(\w+)"/.exec(output)?.[1];
const spillIn = (output: string) => / in (\S+\.log)/.exec(output)?.[1] ?? "";
const untilGo = "until [ -e go ]; do sleep 0.02; done";

async function watchedFixture() {
  const watched = new Set<number>();
  const node = await fixture({
    onProcessStart: ({ mark }) => watched.add(mark),
    onProcessEnd: ({ mark }) => watched.delete(mark),
  });
  return { ...node, watched, ...sleeper() };
}

test.each([
  ["echo a; echo b >&2; echo c > /dev/stderr; echo d", "success", "a\nb\nc\nd\n"],
  ['basename "$PWD"', "success", "my work\n"],
  ["true", "success", "[No output.]"],
  ["printf 'a\\0b'", "success", "a\0b"],
  ["printf oops; exit 3", "error", "oops\n[Exit code 3.]"],
  ["kill -9 $$", "error", "[Killed by SIGKILL.]"],
  ["cat; read answer || echo none", "success", "none\n"],
  ["(read answer < /dev/tty) 2>/dev/null || echo no terminal", "success", "no terminal\n"],
])("%s", async (command, status, output) => {
  const { run } = await fixture();
  expect(await run("bash", { command })).toEqual({ status, output });
});

test("takes a script too long for an argument", async () => {
  const { run } = await fixture();
  expect((await run("bash", { command: `wc -c <<E\n${"x".repeat(300_000)}\nE` })).output.trim()).toBe("300001");
});

test("gives a command no secret", async () => {
  onTestFinished(() => void vi.unstubAllEnvs());
  for (const name of ["BATON_TOKEN", "ANTHROPIC_API_KEY", "OPENAI_API_KEY", "LOCAL_KEY"]) vi.stubEnv(name, "s3cret");
  vi.stubEnv("ORDINARY", "kept");
  const { run } = await fixture({ secretEnv: ["LOCAL_KEY"] });
  const { output } = await run("bash", { command: "env" });
  expect(output).toContain("ORDINARY=kept");
  expect(output).not.toContain("s3cret");
});

test("reports the tree before its command does anything", async () => {
  let didRunEarly: boolean | undefined;
  const { run, root } = await fixture({
    onProcessStart() {
      spawnSync("sleep", ["0.2"]);
      didRunEarly = existsSync(join(root, "ran"));
    },
  });
  await run("bash", { command: "touch ran" });
  expect([didRunEarly, existsSync(join(root, "ran"))]).toEqual([false, true]);
});

test.each(["SLEEP &", "perl -MPOSIX -e 'setsid; exec @ARGV' env -i SLEEP > /dev/null 2>&1 &"])(
  "returns when the shell exits, and keeps what it left as a background command: %s",
  async (command) => {
    const { run, tools, watched, sleep, count } = await watchedFixture();
    const { output } = await run("bash", { command: `${command.replace("SLEEP", sleep)} echo ok` });
    expect(output).toMatch(/^ok\n\[It left processes running/);
    await expect.poll(count, { timeout: 30_000 }).toBe(1);
    expect([tools.hasBackground("s1"), tools.hasBackground("s2"), watched.size]).toEqual([true, false, 1]);
    await tools.endBackground("s1");
    expect([tools.hasBackground("s1"), watched.size, count()]).toEqual([false, 0, 0]);
  },
);

test("a timeout ends every process", async () => {
  const { run, watched, sleep, count } = await watchedFixture();
  const outcome = await run("bash", { command: `set -m; ${sleep} | cat`, timeout_seconds: 0.2 });
  expect(outcome).toMatchObject({ status: "error", output: expect.stringContaining("Timed out after 0.2 s") });
  expect([watched.size, count()]).toEqual([0, 0]);
});

test("a stop sends SIGTERM, then SIGKILL", async () => {
  const { run, sleep, count } = await watchedFixture();
  const stop = new AbortController();
  const stubborn = `set -m; trap '' TERM; ${sleep} & set +m`;
  const command = `${stubborn}; trap 'echo term' TERM; echo ready; while :; do sleep 0.05; done`;
  const outcome = await run("bash", { command }, { stop: stop.signal, onOutput: () => stop.abort() });
  expect(outcome).toMatchObject({ status: "cancelled", output: expect.stringMatching(/ready.*term.*Stopped/s) });
  expect(count()).toBe(0);
});

test("a call that is already stopped starts nothing", async () => {
  const onProcessStart = vi.fn();
  const { run } = await fixture({ onProcessStart });
  expect((await run("bash", { command: "true" }, { stop: AbortSignal.abort() })).status).toBe("cancelled");
  expect(onProcessStart).not.toHaveBeenCalled();
});

test("a detached command goes on, and gives only its new output", async () => {
  const { run, tools } = await fixture();
  const detach = new AbortController();
  const command = `echo one; ${untilGo}; echo two; exit 4`;
  const first = await run("bash", { command }, { detach: detach.signal, onOutput: () => detach.abort() });
  expect(first).toMatchObject({ status: "success", output: expect.stringMatching(/^one\n.*process tool/) });
  const id = idIn(first.output);
  expect((await run("process", { id })).output).toBe("[Still running.]");
  await run("write_file", { path: "go", content: "" });
  expect((await run("process", { id, wait_seconds: 50 })).output).toBe("two\n[Exit code 4.]");
  expect(tools.hasBackground("s1")).toBe(false);
});

test("process lists and kills the session's own commands", async () => {
  const { run, tools, root } = await fixture();
  const id = idIn((await run("bash", { command: "sleep 600", background: true })).output);
  expect((await run("process", {})).output).toBe(`${id} (still running): sleep 600`);
  const other = await tools.open({ sessionId: "s2", root });
  const call = await other.judge("process", { id, action: "kill" }, { level: "full", allow: [] });
  expect("run" in call && (await call.run(quietly())).status).toBe("error");
  expect((await run("process", { id, action: "kill" })).output).toBe("[Killed by SIGTERM.]");
});

test("200 MB on one line is capped everywhere, and keeps its head and tail", async () => {
  const { run, tools } = await fixture();
  let liveBytes = 0;
  const command = "printf head; head -c 200000000 /dev/zero | tr '\\0' x; printf tail";
  const { output } = await run("bash", { command }, { onOutput: (text) => (liveBytes += text.length) });
  expect(output).toMatch(/^headx+\n\[199950856 bytes are left out.*\]\nx+tail$/);
  expect(output.length).toBeLessThan(limits.toolOutputBytes + 300);
  expect(liveBytes).toBeLessThan(limits.liveOutputBytes + 100);
  expect(statSync(spillIn(output)).size).toBe(limits.spillFileBytes);
  await tools.purge("s1");
  expect(existsSync(spillIn(output))).toBe(false);
});

test("a warning in the middle of a progress bar is what the model sees", async () => {
  const { run } = await fixture();
  const progress = `printf 'Downloading %d of 4000\\r' $(seq 4000)`;
  expect((await run("bash", { command: `${progress}; printf '\\nwarning: slow\\n'; ${progress}` })).output).toBe(
    "Downloading 4000 of 4000\nwarning: slow\nDownloading 4000 of 4000",
  );
});

test("timers still fire under an endless flood", async () => {
  const { run } = await fixture();
  const { status, output } = await run("bash", { command: "yes", timeout_seconds: 0.3 });
  expect(status).toBe("error");
  expect(output.length).toBeLessThan(limits.toolOutputBytes + 300);
});

test("long output can be read without approval, and old spill files go", async () => {
  const { run, judge } = await fixture();
  let path = "";
  for (let round = 0; round <= limits.maxSpillFiles; round++) {
    path = spillIn((await run("bash", { command: "seq 50000" })).output);
  }
  expect(readFileSync(path, "utf8")).toBe(execFileSync("seq", ["50000"], { encoding: "utf8" }));
  expect((await judge("read_file", { path })).verdict).toBe("allow");
  expect(readdirSync(dirname(path))).toHaveLength(limits.maxSpillFiles);
});

test("a workspace that vanished is an error", async () => {
  const { run } = await fixture();
  await run("bash", { command: 'rmdir "$PWD"' });
  expect(await run("bash", { command: "ls" })).toMatchObject({
    status: "error",
    output: expect.stringMatching(/Could not start/),
  });
});

test("the node hears when a background command ends by itself", async () => {
  const heard: [string, boolean][] = [];
  const { run, tools, root } = await fixture({ onBackgroundEnd: (id) => heard.push([id, tools.hasBackground(id)]) });
  await run("bash", { command: "true" });
  await run("bash", { command: "until [ -e go ]; do sleep 0.02; done &" });
  expect(heard).toEqual([]);
  writeFileSync(join(root, "go"), "");
  await expect.poll(() => heard, { timeout: 30_000 }).toEqual([["s1", false]]);
  await run("bash", { command: "sleep 600", background: true });
  await tools.endBackground("s1");
  expect(heard).toHaveLength(1);
});
