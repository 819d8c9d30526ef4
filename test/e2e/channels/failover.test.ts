import { type Client, connect, readLogin } from "@baton/client";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import {
  addTelegram,
  callOf,
  channelWhere,
  obedient,
  pairOnTelegram,
  sessionOfChat,
} from "../../support/channels/channels.ts";
import { Telegram } from "../../support/channels/telegram.ts";
import { type Cluster, startCluster } from "../../support/cluster.ts";
import { eventually } from "../../support/eventually.ts";

let cluster: Cluster;
let telegram: Telegram;
let person: number;
/** The coordinator that runs the bot, and the other one. */
let runner: string;
let spare: string;
let gate = Promise.resolve();

const clientOf = (name: string) => connect({ token: readLogin(cluster.homeOf(name)) });
const timesRun = (name: string) => cluster.process(name).output.split("Running the channel").length - 1;
const timesSent = (part: string) => telegram.textsTo(person).filter((text) => text.includes(part)).length;

beforeAll(async () => {
  telegram = await new Telegram().start();
  cluster = await startCluster({
    coordinators: 2,
    nodes: { a: [] },
    config: { cluster: { lease_seconds: 3 } },
    script: async (request) => {
      await gate;
      return request.prompt === "fail" ? { status: 400, text: "No such model" } : obedient(request);
    },
  });
  await addTelegram(cluster, telegram);
  person = await pairOnTelegram(cluster, telegram);
  [runner, spare] = timesRun("coordinator") > 0 ? ["coordinator", "coordinator-2"] : ["coordinator-2", "coordinator"];
});

afterAll(async () => {
  await cluster?.stop();
  telegram.stop();
});

async function ask(text: string, expected: string) {
  telegram.say(person, text);
  return telegram.received(person, expected);
}

const outboxEmptied = () => channelWhere(cluster, "telegram", ({ unsent }) => unsent === 0);

describe("notices", () => {
  let elsewhere: Client;
  beforeAll(() => {
    elsewhere = clientOf(spare);
    return () => elsewhere.close();
  });

  async function detach(title: string, text: string) {
    const { id } = await elsewhere.create({ title });
    await elsewhere.send(id, text);
    return id;
  }

  test("come for a turn that nobody saw end, and not for a run through the other coordinator", async () => {
    for await (const _ of elsewhere.run({ session: { title: "Attended" }, text: "one" }));
    const id = await detach("Detached", "two");
    await detach("Doomed", "fail");
    expect((await telegram.received(person, `“Detached” (${id.slice(0, 8)}) finished.`)).text).toContain("Echo: two");
    expect((await telegram.received(person, "“Doomed”")).text).toMatch(/failed\..*No such model/s);
    expect(timesSent("Attended")).toBe(0);
  });

  test("ask for an approval once its watcher has left, and take the answer", async () => {
    const { id } = await elsewhere.create({ title: "Laptop" });
    const watch = elsewhere.watch(id);
    await watch.next();
    await elsewhere.send(id, callOf("bash", { command: "printf shipped" }));
    await eventually(async () => (await elsewhere.api.sessions.get({ sessionId: id })).state === "needs_input");
    await detach("Marker", "later than the approval");
    await telegram.received(person, "“Marker”");
    expect(timesSent("Laptop")).toBe(0);

    await watch.return(undefined);
    telegram.press(await telegram.received(person, "“Laptop”"), "Approve");
    await telegram.received(person, "Result: shipped");
  });

  test("can be muted", async () => {
    const other = await pairOnTelegram(cluster, telegram);
    await ask("/mute", "are off");
    await detach("Quiet", "three");
    await telegram.received(other, "“Quiet”");
    await ask("/unmute", "Notices are on");
    expect(timesSent("Quiet")).toBe(0);
  });
});

describe("two coordinators", () => {
  test("never both poll", () => {
    expect(telegram.conflicts).toBe(0);
    expect(timesRun(spare)).toBe(0);
  });

  test("after kill -9 between receiving and answering, the other answers once", async () => {
    await ask("before", "Echo: before");
    await eventually(async () => (await sessionOfChat(cluster, "telegram", person)).state === "idle");
    await outboxEmptied();
    let open = () => {};
    gate = new Promise((resolve) => {
      open = resolve;
    });
    telegram.say(person, "across");
    await eventually(() => telegram.unconfirmed.length === 0);
    await cluster.kill(runner);
    open();
    await telegram.received(person, "Echo: across");
    await cluster.restart(runner);
    [runner, spare] = [spare, runner];
    await ask("after", "Echo: after");
    expect(["Echo: before", "Echo: across", "“Detached”", "may not have"].map(timesSent)).toEqual([1, 1, 1, 0]);
  });

  test("a frozen one, whose send was accepted, neither sends nor polls on waking", async () => {
    await outboxEmptied();
    telegram.onSend = ({ text }) => {
      if (!text.startsWith("First part")) return undefined;
      void cluster.freeze(runner);
      return "withhold";
    };
    await ask(`say First part ${"a".repeat(3000)}\n\nSecond part ${"b".repeat(3000)}`, "Second part");
    const conflicts = telegram.conflicts;
    await cluster.thaw(runner);
    const woken = clientOf(runner);
    await eventually(() => woken.api.channels.list()).finally(() => woken.close());
    [runner, spare] = [spare, runner];
    await ask("awake", "Echo: awake");
    expect(["First part", "may not have arrived", "Second part", "Echo: awake"].map(timesSent)).toEqual([1, 1, 1, 1]);
    expect(telegram.conflicts).toBe(conflicts);
  });

  test("a write under an old epoch is refused", async () => {
    const { channels } = cluster.client.api;
    await Promise.all([cluster.freeze("coordinator-2"), outboxEmptied()]);
    const claim = async () => (await channels.claim({ runner: "test", starting: true })).leases[0];
    const [old, lease] = [await eventually(claim), await claim()];
    await expect(channels.commit({ lease: old, cursor: "0" })).rejects.toMatchObject({ code: "not_held" });
    await expect(channels.load(lease)).resolves.toMatchObject({ name: "telegram" });
    await channels.claim({ runner: "test", leaving: true });
    await cluster.thaw("coordinator-2");
    await ask("released", "Echo: released");
  });
});
