import { once } from "node:events";
import { text } from "node:stream/consumers";
import { describe, expect, onTestFinished, test } from "vitest";
import { sleeper } from "../testing.ts";
import { killTrees, membersOf, type TreeId } from "./members.ts";
import { psTable } from "./process-table.ts";
import { startProcess } from "./process-tree.ts";

const here = { cwd: "/", env: process.env };

async function start(script: string) {
  const { sleep, count } = sleeper();
  const ids: TreeId[] = [];
  const tree = await startProcess("bash", ["-c", script.replaceAll("SLEEP", sleep)], here, {
    onProcessStart: (id) => ids.push(id),
  });
  onTestFinished(() => tree.kill());
  await expect.poll(count, { timeout: 30_000 }).toBe(1);
  return { tree, count, id: () => ids.slice(-1) };
}

describe.runIf(process.platform === "linux").each([
  ["timeout", "timeout 100 SLEEP; :"],
  ["job control", "set -m; SLEEP & wait"],
  ["setsid", "setsid -w SLEEP; :"],
  ["a double fork", "(setsid SLEEP &)"],
  ["an emptied environment", "(setsid env -i SLEEP &)"],
  ["a daemon that sets its title", `perl -MPOSIX -e 'fork and exit; setsid; $0 = "SLEEP"; sleep 100'`],
  ["reset limits", "ulimit -Sx unlimited; (setsid SLEEP &)"],
  ["both marks dropped, under a live parent", "(ulimit -Sx unlimited; setsid -w env -i SLEEP); :"],
])("a process that leaves by %s", (_, script) => {
  test("ends with its tree, and no other process does", async () => {
    const [own, other] = await Promise.all([start(script), start(script)]);
    expect(own.tree.isRunning).toBe(true);
    await own.tree.end();
    expect([own.count(), other.count()]).toEqual([0, 1]);
    // As the guardian does it, from the id alone.
    killTrees(other.id());
    await other.tree.ended;
    expect(other.count()).toBe(0);
  });
});

test("ps finds the members where there is no /proc", async () => {
  const { id, tree } = await start("set -m; (SLEEP &); sleep 100");
  const members = membersOf(
    id().map(({ mark }) => ({ mark })),
    psTable.list(),
  );
  expect(members.map(({ pid }) => pid)).toContain(tree.child.pid);
  expect(new Set(members.map(({ group }) => group)).size).toBe(2);
  expect(psTable.find(tree.child.pid ?? 0)).toMatchObject({ parent: process.pid, startedAt: members[0]?.startedAt });
});

test("a program gets its arguments and input unchanged, and sees the machine's other processes", async () => {
  const script = 'printf "%s|" "$@"; cat; ps -o pid= -p $PPID';
  const { child, exited } = await startProcess("sh", ["-c", script, "-", "a b", "$(x)", ""], here, {});
  child.stdin.end("in");
  const [output] = await Promise.all([text(child.stdout), once(child, "close")]);
  expect(output).toMatch(new RegExp(`^a b\\|\\$\\(x\\)\\|\\|in *${process.pid}\\n$`));
  expect(await exited).toEqual({ code: 0, signal: null });
});

test.each([
  ["no-such-program", "/"],
  ["sh", "/no/such/directory"],
])("%s in %s is refused", async (program, cwd) => {
  await expect(startProcess(program, [], { ...here, cwd }, {})).rejects.toMatchObject({ code: "ENOENT" });
});
