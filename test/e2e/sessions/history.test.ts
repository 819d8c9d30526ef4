import { Transcript } from "@baton/transcript";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { type Cluster, startCluster } from "../../support/cluster.ts";
import { steps } from "../../support/model/model.ts";
import { bash, begin, ofType, runTurn } from "../../support/sessions.ts";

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
