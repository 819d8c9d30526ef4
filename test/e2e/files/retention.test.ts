import { existsSync, mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import type { Client } from "@baton/client";
import { expect, test } from "vitest";
import { eventually } from "../../support/eventually.ts";
import { useMachines } from "../../support/machines.ts";
import { ofType, runTurn } from "../../support/sessions.ts";

const machines = useMachines();
const seconds = (count: number) => count / 86_400;

async function start(name: string, retention: object) {
  await machines.start(name, ["up", "--port", "0", "--database-url", await machines.database()], {
    config: { retention },
  });
  return machines.client(name);
}

const idAfter = async (client: Client, command: string) => (await runTurn(client, command))[0]?.sessionId as string;
const pull = (home: string, id: string) => machines.output(home, ["files", "pull", id, join(machines.root, id)]);

test("old sessions are deleted, but not pinned ones nor those whose files were never pulled", async () => {
  const client = await start("sessions", { session_days: seconds(3) });
  const listed = async () => (await client.api.sessions.list({})).sessions.map(({ id }) => id).sort();
  const unpulled = await idAfter(client, "echo work > result");
  const { id: pinned } = await client.create();
  await client.act(pinned, { $case: "update", value: { pinned: true } });
  const plain = await idAfter(client, "true");
  await eventually(async () => !(await listed()).includes(plain));
  expect(await listed()).toEqual([unpulled, pinned].sort());
  await pull("sessions", unpulled);
  await eventually(async () => (await listed()).join() === pinned);
});

test("an old scratch directory is removed and comes back; a pulled checkpoint goes, and the conversation stays", async () => {
  const client = await start("files", { scratch_days: seconds(1), checkpoint_days: seconds(1) });
  const home = machines.homeOf("files");
  const failed = await idAfter(client, "truncate -s 5G huge");
  const id = await idAfter(client, "echo work > result; seq 100000");
  const left = () => ["workspaces", "spill"].flatMap((name) => readdirSync(join(home, name)));
  await eventually(() => left().every((name) => name.startsWith(failed)));
  expect(existsSync(join(home, "workspaces", failed, "huge"))).toBe(true);

  const outputOf = async (command: string) =>
    ofType(await runTurn(client, command, { resumeSessionId: id }), "tool_result")[0]?.output;
  expect(await outputOf("cat result")).toContain("work");
  await pull("files", id);
  await eventually(async () => (await client.tree(id, "current")).size === 0);
  expect((await client.archive(id)).records.at(-1)).toMatchObject({ type: "notice", code: "retention" });
  expect(await outputOf("touch new; ls")).not.toContain("result");
  expect([...(await client.tree(id, "current")).keys()]).toEqual(["new"]);
});

test("what exists nowhere else outlasts scratch_days, and goes with leftover_days", async () => {
  const args = ["up", "--port", "0", "--database-url", await machines.database()];
  const up = await machines.start("only", args, { config: { retention: { scratch_days: seconds(1) } } });
  const client = machines.client("only");
  const at = (...path: string[]) => join(machines.homeOf("only"), ...path);
  const ignored = await idAfter(client, "echo out > .gitignore; echo work > out");
  const plain = await idAfter(client, "echo stored > file");
  const unstored = await idAfter(client, "echo stored > file");
  const kept = [
    at("displaced/old/file"),
    at("workspaces", `${plain}.aside/old/file`),
    at("workspaces", unstored, "later"),
  ];
  for (const file of kept) {
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(file, "the only copy");
  }
  kept.push(at("workspaces", ignored, "out"));
  const last = await idAfter(client, "true");
  await eventually(() => [plain, last].every((id) => !existsSync(at("workspaces", id))));
  expect(kept.filter((file) => !existsSync(file))).toEqual([]);

  await up.stop();
  await machines.start("only", args, {
    config: { retention: { scratch_days: seconds(1), leftover_days: seconds(1) } },
  });
  await eventually(() => !kept.some((file) => existsSync(file)));
});
