import { existsSync, readdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { loadAttachment } from "@baton/protocol";
import { Transcript } from "@baton/transcript";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { type Cluster, startCluster } from "../../support/cluster.ts";
import { steps } from "../../support/model/model.ts";
import { bash, begin, collect, ofType, runTurn } from "../../support/sessions.ts";

let cluster: Cluster;
beforeAll(async () => {
  const script = steps(
    ({ prompt }) => ({ calls: [bash(prompt)] }),
    ({ results }) => results.join() || "Done.",
  );
  cluster = await startCluster({ script, localNode: true, nodes: { a: [], b: [] }, direct: true });
});
afterAll(() => cluster.stop());

/** Runs each command as a turn of one session. */
async function sessionOf(commands: string[], session: Parameters<typeof runTurn>[2] = {}) {
  const { id } = await cluster.client.create({ ...session, settings: { permissions: "full" } });
  for (const command of commands) await run(id, command);
  return id;
}

async function run(id: string, command: string) {
  const events = await runTurn(cluster.client, command, { resumeSessionId: id });
  expect(events.at(-1)).toMatchObject({ reason: "completed" });
  return ofType(events, "tool_result").at(-1)?.output;
}

async function baton(...args: string[]) {
  const { code, stdout, stderr } = await cluster.baton(args);
  expect({ code, stderr }).toMatchObject({ code: 0 });
  return stdout;
}

/** The prompts in the model's latest request. */
const remembered = () =>
  cluster.model.requests
    .at(-1)
    ?.messages.filter(({ role, text }) => role === "user" && !text.startsWith("<"))
    .map(({ text }) => text);

async function shown(id: string) {
  const transcript = new Transcript();
  for (const record of (await cluster.client.archive(id)).records) transcript.apply(record);
  return transcript.items.flatMap((item) => (item.type === "user_message" ? [item.text] : []));
}

describe("the conversation", () => {
  test("the model and the transcript lose what is rewound, and get it back by an undo", async () => {
    const id = await sessionOf([": one", ": two", ": three"]);
    const { usage } = await cluster.client.api.sessions.get({ sessionId: id });
    await expect(cluster.client.send(id, "/rewind 1 --conversation")).rejects.toMatchObject({
      code: "needs_consent",
      message: expect.stringContaining("loses turns 2 to 3"),
    });
    const rewind = () => cluster.client.send(id, "/rewind --conversation --yes", { key: "once" });
    expect(await rewind()).toEqual(await rewind());
    expect(await shown(id)).toEqual([": one", ": two"]);
    await cluster.client.send(id, "/rewind --conversation --yes");
    expect((await cluster.client.api.sessions.get({ sessionId: id })).usage).toEqual(usage);
    await run(id, ": four");
    expect(remembered()).toEqual([": one", ": four"]);
    expect(await baton("session", "turns", id)).toMatch(/2 +rewound +: two.*4 +completed +: four/s);

    await cluster.client.rewind(id, { undo: true });
    await run(id, ": five");
    expect(remembered()).toEqual([": one", ": two", ": five"]);
    await cluster.client.rewind(id, { turn: 3, scope: "conversation" });
    expect(await shown(id)).toEqual([": one", ": two", ": three"]);
  });

  test("a rewind is refused during a turn, past the last turn, and on a plan that no longer holds", async () => {
    const id = await sessionOf([": one", ": two"]);
    const { client } = cluster;
    const rewind = { turn: 1, scope: "conversation" } as const;
    const { basis } = await client.api.sessions.planRewind({ sessionId: id, rewind });
    await run(id, ": three");
    await expect(client.rewind(id, { ...rewind, basis })).rejects.toThrow("has changed");
    await expect(client.rewind(id, { turn: 4 })).rejects.toThrow("has had 3 turns");
    await expect(client.rewind(id, { undo: true })).rejects.toThrow("has not been rewound");
    const busy = await begin(client, "echo started; sleep 60");
    await busy.prints("started");
    await expect(client.rewind(busy.id, { turn: 0 })).rejects.toThrow("/stop");
    await busy.send("/stop");
    expect(await shown(id)).toHaveLength(3);
  });
});

describe("files that Baton owns", () => {
  test("turns that took place elsewhere have no files to go back to", async () => {
    const { id } = await cluster.client.create({ settings: { permissions: "full" } });
    await cluster.client.api.sessions.import({ sessionId: id, turns: [{ prompt: "one" }, { prompt: "two" }] });
    await run(id, "touch a");
    await expect(cluster.client.rewind(id, { turn: 1 })).rejects.toMatchObject({ code: "no_history" });
    await cluster.client.rewind(id, { turn: 2 });
    expect(await run(id, "ls; echo end")).toBe("end\n");
  });

  test("each turn has its diff, and a rewind holds on the same node, on another, and through an undo", async () => {
    const id = await sessionOf(
      ["echo 1 > a; echo ignored > .gitignore; echo kept > ignored", "echo 2 > a; echo 2 > b"],
      {
        placement: { preferNode: "a" },
      },
    );
    expect(await baton("files", "diff", id, "--turn", "2")).toMatch(/-1\n\+2\n.*\+\+\+ b\/b/s);
    const asked = await cluster.baton(["rewind", id, "--turn", "1"]);
    expect(asked).toMatchObject({
      code: 2,
      stderr: expect.stringMatching(/change +a\n +delete +b\n.*outside the workspace/s),
    });
    await baton("rewind", id, "--turn", "1", "--yes");
    expect(await run(id, "cat a ignored; ls")).toBe("1\nkept\na\nignored\n");
    expect(JSON.stringify(cluster.model.requests.at(-1)?.messages)).not.toContain("from another machine");

    await baton("rewind", id, "--undo", "--yes");
    await cluster.kill("a");
    expect(await run(id, "cat a b")).toBe("2\n2\n");
    expect(remembered()).toHaveLength(3);
    await cluster.client.rewind(id, { turn: 0, scope: "files" });
    expect(await run(id, "ls -A; echo end")).toBe("end\n");
    expect(JSON.stringify(cluster.model.requests.at(-1)?.messages)).toContain("returned the workspace's files");
    await cluster.restart("a");
  });

  test("a fork has that turn's conversation, files and attachments, costs nothing, and outlives its source", async () => {
    const { client } = cluster;
    const { id } = await client.create({ title: "Source", settings: { permissions: "full" } });
    const attachment = await client.attach(id, { name: "n.txt", mediaType: "text/plain", bytes: Buffer.from("note") });
    await collect(client.run({ text: "echo 1 > a", attachments: [attachment], session: { resumeSessionId: id } }));
    await run(id, "echo 2 > a");
    const { rows } = await client.api.sessions.usage({});
    const fork = (await baton("fork", id, "--turn", "1", "--node", "b", "--key", "k")).trim();
    expect(await baton("fork", id, "--turn", "1", "--key", "k")).toBe(`${fork}\n`);
    expect((await client.api.sessions.usage({})).rows).toEqual(rows);
    expect(await baton("fork", id, "cat a")).toBe("2\n");
    const { sessionId: empty } = await client.send(id, "/fork 0");
    await client.api.sessions.delete({ sessionId: id });

    expect(await run(fork, "cat a")).toBe("1\n");
    expect(remembered()).toEqual(["echo 1 > a", "cat a"]);
    expect(await client.api.sessions.get({ sessionId: fork })).toMatchObject({
      node: "b",
      turn: 2,
      title: "Source (fork)",
    });
    expect(Buffer.from(await loadAttachment(client.blobs(fork), attachment)).toString()).toBe("note");
    expect(await baton("files", "diff", fork, "--turn", "1", "--name-status")).toBe("added    a\n");
    expect(await run(empty, "ls; echo end")).toBe("end\n");
    expect(remembered()).toHaveLength(1);
  });
});

describe.each(["portable", "fixed"] as const)("a %s directory, in place", (kind) => {
  async function start(commands: string[]) {
    const dir = cluster.directory();
    writeFileSync(join(dir, "a"), "1\n2\n3\n4\n5\n");
    const id = await sessionOf(commands, { workspace: { kind, node: "b", dir } });
    return { id, dir, text: (name: string) => readFileSync(join(dir, name), "utf8") };
  }

  test("a rewind keeps the user's edits and the replaced versions, and can be undone", async () => {
    const { id, dir, text } = await start(["sed -i.bak s/1/agent/ a; rm a.bak"]);
    writeFileSync(join(dir, "a"), "agent\n2\nmine\n4\n5\n");
    await run(id, "sed -i.bak s/5/agent/ a; rm a.bak; echo new > b");
    expect(await baton("files", "diff", id, "--turn", "2")).not.toContain("+mine");
    writeFileSync(join(dir, "later"), "mine");

    const kept = /are in (.*)\./.exec(await baton("rewind", id, "--turn", "0", "--yes"))?.[1] as string;
    expect([text("a"), readdirSync(dir)]).toEqual(["1\n2\nmine\n4\n5\n", ["a", "later"]]);
    expect(readdirSync(kept)).toEqual(["a", "b"]);
    expect(await shown(id)).toEqual([]);

    await baton("rewind", id, "--undo", "--yes");
    expect([text("a"), text("b")]).toEqual(["agent\n2\nmine\n4\nagent\n", "new\n"]);
    writeFileSync(join(dir, "b"), "mine");
    expect(await cluster.baton(["rewind", id, "--yes"])).toMatchObject({
      code: 1,
      stdout: expect.stringContaining("your version of b"),
    });
    expect(text("b")).toBe("mine");
    await run(id, ": next");
    expect(remembered()).toHaveLength(2);
  });

  test("a fork works in a copy", async () => {
    const { id, dir } = await start(["echo 1 > b", "echo 2 > b"]);
    if (kind !== "portable")
      await expect(cluster.client.send(id, "/fork 1")).rejects.toMatchObject({ code: "needs_consent" });
    expect(await baton("fork", id, "--turn", "1", "--yes", "--node", "a", "cat b; touch forked")).toBe("1\n");
    expect(existsSync(join(dir, "forked"))).toBe(false);
  });
});

test("with its node away a portable session is rewound elsewhere, and a fixed one only once the node and its directory are back", async () => {
  const dir = cluster.directory();
  const id = await sessionOf(["echo 1 > a", "echo 2 > a"], { workspace: { kind: "fixed", node: "b", dir } });
  await cluster.client.api.sessions.planRewind({ sessionId: id });
  renameSync(dir, `${dir}.away`);
  await expect(cluster.client.rewind(id)).rejects.toThrow(/not rewound.*dir-/);
  expect(await shown(id)).toHaveLength(2);
  renameSync(`${dir}.away`, dir);

  const portable = await sessionOf(["echo 1 > a", "echo 2 > a"], {
    workspace: { kind: "portable", node: "b", dir: cluster.directory() },
  });
  const cat = (session: string, ...flags: string[]) => cluster.baton(["files", "cat", session, "a", ...flags]);
  expect(await cat(id)).toMatchObject({ stdout: "2\n" });
  await cluster.terminate("b");
  expect(await Promise.all([cat(portable, "--turn", "1"), cat(id)])).toMatchObject([
    { stdout: "1\n" },
    { code: 1, stderr: expect.stringContaining("kept only on b, which is offline") },
  ]);
  await cluster.client.rewind(portable);
  expect(await run(portable, "cat a")).toBe("1\n");
  await expect(cluster.client.rewind(id)).rejects.toMatchObject({
    code: "no_history",
    message: expect.stringContaining("offline"),
  });
  await cluster.restart("b");
  await cluster.client.rewind(id);
  expect([readFileSync(join(dir, "a"), "utf8"), await shown(id)]).toEqual(["1\n", ["echo 1 > a"]]);
});
