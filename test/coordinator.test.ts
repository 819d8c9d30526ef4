// The coordinator's lower layers on a database in this process, under a clock that the tests set.
import { tmpdir } from "node:os";
import { loadConfig } from "@baton/config";
import {
  BotLogin,
  ChannelClaim,
  CreateRequest,
  decodeEvents,
  NodeProfile,
  nodeCapabilities,
  WireEvent,
} from "@baton/protocol";
import { systemClock, systemRandom } from "@baton/runtime";
import { parseInput } from "@baton/transcript";
import { pino } from "pino";
import { afterAll, expect, test } from "vitest";
import { assemble } from "../services/coordinator/src/core.ts";
import { Feeds } from "../services/coordinator/src/feeds/feeds.ts";
import { watch } from "../services/coordinator/src/feeds/watch.ts";
import { LeaseKeeper, leaseTickMs } from "../services/coordinator/src/jobs/leases.ts";
import { requireSession } from "../services/coordinator/src/registry/transactor.ts";
import { firstUser } from "../services/coordinator/src/session/access.ts";
import { saveChannel } from "../services/coordinator/src/store/channels.ts";
import { claimChannels } from "../services/coordinator/src/store/channels-state.ts";
import { issueCredential } from "../services/coordinator/src/store/credentials.ts";
import { renewLease } from "../services/coordinator/src/store/leases.ts";
import { enrolNode, startBoot } from "../services/coordinator/src/store/nodes.ts";
import { eventually } from "./support/eventually.ts";
import { openMemoryStore } from "./support/memory-store.ts";

let nowMs = Date.UTC(2030, 0);
const clock = { ...systemClock, now: () => nowMs };
const store = await openMemoryStore(clock);
afterAll(() => store.close());

const config = loadConfig(import.meta.dirname, {});
const { leaseMs } = config.cluster;
const log = pino({ enabled: false });
/** A coordinator that is alone, with no node listening. */
const bus = { connected: true, roundTrip: async () => {}, publish() {}, subscribe() {}, onConnection() {} };
const parts = assemble({ store, config, clock, bus: { ...bus, bulk: bus }, log, random: systemRandom, home: tmpdir() });
const { registry, transactor } = parts;
const leases = new LeaseKeeper({ ...parts, removeNode: async () => {} });

const create = async (request = {}) =>
  registry.create(await registry.target(firstUser, CreateRequest.create(request)), firstUser);
const type = (id: string, text: string, create?: CreateRequest) =>
  registry.submit({ id, create }, "", parseInput(text), { actor: firstUser, traceparent: "" });

/** Starts a node, and returns its heartbeat. */
async function join(name: string) {
  const { secret } = await issueCredential(store, {
    kind: "invite",
    userId: "admin",
    role: "viewer",
    uses: 1,
    ttlMs: 1000,
  });
  const { nodeId } = await enrolNode(store, secret, { name, secret: name, natsPublicKey: name });
  const offers = {
    slots: 9,
    model: "p/m",
    providers: ["p"],
    maxPermissions: "full",
    capabilities: [...nodeCapabilities],
  };
  await startBoot(store, nodeId, { boot: 1, profile: NodeProfile.create(offers) });
  return () => renewLease(store, { nodeId, boot: 1, echo: nowMs, leaving: false, sleeping: false, leaseMs }, false);
}

test("a refusal undoes its own change, and none of the others in its batch", async () => {
  const { id, settings } = await create();
  const raising = CreateRequest.create({ resumeSessionId: id, settings: { permissions: "full" } });
  const outcomes = await Promise.allSettled([
    type(id, "/title kept"),
    type(id, "/queue rm 1", raising),
    type("0".repeat(20), "/compact", CreateRequest.create()),
    type(id, "/busy steer"),
  ]);
  expect(outcomes.map(({ status }) => status)).toEqual(["fulfilled", "rejected", "rejected", "fulfilled"]);
  const after = await registry.get(id);
  expect([after.title, after.busyMode, after.settings]).toEqual(["kept", "steer", settings]);
  expect(await registry.find("0".repeat(20))).toBeUndefined();
});

test.each([3_600_000, 3 * leaseMs])(
  "a turn fails over though the clock is set back %i ms as its node dies",
  async (stepMs) => {
    const [dying, healthy] = [`dying-${stepMs}`, `healthy-${stepMs}`];
    const beats = [await join(dying), await join(healthy)];
    async function pass(leasesLong: number) {
      for (let ticks = 0; ticks < 4 * leasesLong; ticks++) {
        nowMs += leaseMs / 4;
        await leases.tick();
        for (const beat of beats) expect(await beat()).toBe(true);
      }
    }
    await pass(2);
    const { id } = await create({ placement: { preferNode: dying } });
    await type(id, "go");
    expect(await registry.get(id)).toMatchObject({ node: dying });

    beats.shift();
    nowMs -= stepMs;
    await pass(1.5);
    await eventually(async () => (await registry.get(id)).node === healthy);
    expect((await create()).createdAtMs).toBeCloseTo(nowMs, 0);
  },
);

test("so does a chat channel", async () => {
  await saveChannel(store, "bot", BotLogin.create(), CreateRequest.create());
  const claim = (runner: string) => claimChannels(store.sql, ChannelClaim.create({ runner }), "token", leaseMs);
  expect([(await claim("first")).length, (await claim("second")).length]).toEqual([1, 0]);
  nowMs -= 3_600_000;
  expect(await claim("second")).toHaveLength(1);
});

test("a lease is expired as it lapses, and not at the tick after that", async () => {
  const waits = (delayMs: number, action: () => void) => {
    nowMs += delayMs;
    return systemClock.after(0, action);
  };
  const lapses: number[] = [];
  const keeper = new LeaseKeeper({
    ...parts,
    clock: { ...clock, after: waits },
    log: pino({}, { write: () => void lapses.push(nowMs) }),
    removeNode: async () => {},
  });
  const beat = await join("punctual");
  const tickMs = leaseTickMs(leaseMs);
  async function tick() {
    nowMs += tickMs;
    await keeper.tick();
  }
  for (let ms = 0; ms < 2 * leaseMs; ms += tickMs) await tick().then(beat);
  lapses.length = 0;
  nowMs += tickMs / 2;
  await beat();
  const lapsesAtMs = nowMs + leaseMs;
  nowMs += tickMs / 2;
  while (nowMs < lapsesAtMs + tickMs) await tick();
  expect(lapses).toEqual([lapsesAtMs + 1]);
});

test("a feed passes on a record of a type that a later version added, and goes on after it", async () => {
  const { id } = await create();
  const feeds = new Feeds(store, clock, () => {}, expect.unreachable);
  const feed = await feeds.open(id);
  const envelope = (seq: number) => WireEvent.create({ sessionId: id, seq });
  // Field 2000 of an event, holding "new".
  const later = Buffer.concat([
    WireEvent.encode(envelope(1)).finish(),
    Buffer.from([0x82, 0x7d, 3]),
    Buffer.from("new"),
  ]);
  const bytes = Buffer.concat([Buffer.from([0x0a, later.length]), later]);
  await transactor.change({
    ids: [id],
    decide(tx) {
      const edit = requireSession(tx, id);
      edit.addChunk({ sessionId: id, bytes, records: [{ ...envelope(1), type: "notice", code: "", message: "" }] });
      edit.raiseEpoch([{ type: "notice", code: "known", message: "" }], nowMs);
    },
  });
  await feeds.poll();
  await eventually(() => feed.head === 2 && feed.shown.session.head === 2);

  const pages = watch({ sql: store.sql, feed, after: 0, signal: new AbortController().signal });
  await pages.next();
  const { value: page } = await pages.next();
  expect(Buffer.from(page.bytes).includes(bytes)).toBe(true);
  expect(decodeEvents(page.bytes).at(-1)).toMatchObject({ seq: 2, code: "known" });
  // Reads are answered in order, so none is left for the database's closing to cut off.
  await feeds.open(id);
});
