import { pino } from "pino";
import { expect, test, vi } from "vitest";
import { type Program, supervise } from "./supervise.ts";

function start(script: string, overrides: Partial<Program> = {}) {
  const logged: { msg: string; childPid: number }[] = [];
  const log = pino({}, { write: (line) => logged.push(JSON.parse(line)) });
  const program: Program = { part: "nats", command: ["sh", "-c", script], ready: /^up$/, stopMs: 50, ...overrides };
  const pids = () => logged.filter(({ msg }) => msg === "started").map(({ childPid }) => childPid);
  return { supervised: supervise(program, log), logged, pids };
}

test("starts a program again when it is killed, and ends one that ignores SIGTERM", async () => {
  const { supervised, pids } = start("trap '' TERM; echo up; exec sleep 600");
  const { stop } = await supervised;

  process.kill(pids()[0] as number, "SIGKILL");
  await vi.waitUntil(() => pids().length === 2, 30_000);
  await stop();

  expect(() => process.kill(pids()[1] as number, 0)).toThrow("ESRCH");
});

test("a program that fails at its first start is reported in its own words", async () => {
  await expect(start("echo no such file >&2; exit 1").supervised).rejects.toThrow(
    "nats-server did not start. It wrote:\nno such file",
  );
});

test("a program stays down after its final line", async () => {
  const { logged } = start("echo up; echo dismissed", { final: /dismissed$/ });
  await vi.waitUntil(() => logged.length === 2, 30_000);
  expect(logged[1]?.msg).toMatch("stays down");
});
