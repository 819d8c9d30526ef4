import { loadConfig } from "@baton/config";
import { Action, Append, BatonError, type Event, type EventBody, encodeEvents } from "@baton/protocol";
import fc from "fast-check";
import { expect, test } from "vitest";
import { accept, type Incoming, readAppend, screen } from "../../services/coordinator/src/session/accept.ts";
import { firstUser } from "../../services/coordinator/src/session/access.ts";
import { createSession } from "../../services/coordinator/src/session/create.ts";
import type { SessionEdit } from "../../services/coordinator/src/session/edit.ts";
import type { NodeState } from "../../services/coordinator/src/session/fleet.ts";
import { perform } from "../../services/coordinator/src/session/inbox/perform.ts";
import { controlOf } from "../../services/coordinator/src/session/placement/control.ts";
import { settleAll } from "../../services/coordinator/src/session/placement/settle.ts";
import { type Loaded, viewOf } from "../../services/coordinator/src/session/state.ts";
import { node } from "../../services/coordinator/src/session/testing.ts";
import { Sessions, type Transaction } from "../../services/coordinator/src/session/transaction.ts";
import type { Sent } from "./evidence.ts";
import { checkMessages, checkTurns, checkWriters } from "./guarantees.ts";

const config = loadConfig(import.meta.dirname, {});
const client = fc.nat(1);
const step = fc.oneof(
  { weight: 4, arbitrary: fc.record({ do: fc.constantFrom("queue", "queue", "steer", "interrupt"), client }) },
  {
    weight: 3,
    arbitrary: fc.record({ do: fc.constantFrom("edit", "remove", "stop", "resume", "look"), client, n: fc.nat(3) }),
  },
  { weight: 6, arbitrary: fc.record({ do: fc.constantFrom("write", "arrive", "arrive", "work"), n: fc.nat(3) }) },
  { weight: 1, arbitrary: fc.record({ do: fc.constantFrom("silent", "dead", "live", "live"), n: fc.nat(1) }) },
);
type Step = typeof step extends fc.Arbitrary<infer Value> ? Value : never;

/** The coordinator's own decisions about one session, with two clients, two nodes and a network that delays and repeats. */
class World {
  readonly log: Event[] = [];
  readonly sent: Sent[] = [];
  readonly #nodes = ["a", "b"].map((name) => node(name, { slots: 1, model: "p/m", providers: ["p"] }));
  #stored: Loaded = {
    session: createSession("s", undefined, { actor: firstUser, config, nodes: [], nowMs: 0 }),
    items: new Map(),
  };
  /** What each client last saw, which is what it acts on. */
  readonly #views = [viewOf(this.#stored), viewOf(this.#stored)];
  /** Every append ever sent. Any may arrive, again, at any time. */
  readonly #appends: Incoming[] = [];
  #inFlight?: Incoming;
  #nowMs = 0;
  #ids = 0;

  async take(step: Step) {
    const n = "n" in step ? step.n : 0;
    if ("client" in step) return this.#ask(step.do, step.client, n);
    if (step.do === "write" || step.do === "work") await this.#write();
    if (step.do === "arrive" || step.do === "work")
      return this.#arrive(this.#appends.at(step.do === "work" ? -1 : -1 - n));
    if (step.do === "write") return;
    const node = this.#nodes[n] as NodeState;
    if (node.standing === "dead") node.boot++;
    node.standing = step.do;
    await this.#transact(() => {});
  }

  async settle() {
    for (const n of [0, 1]) await this.take({ do: "live", n });
    for (let rounds = 0; this.#stored.session.status.state !== "idle" || this.#stored.items.size > 0; rounds++) {
      if (rounds > 200) throw new Error(`It never settles: ${JSON.stringify(viewOf(this.#stored))}`);
      await this.#ask("resume", 0, 0);
      await this.take({ do: "work", n: 0 });
    }
  }

  async #transact<T>(decide: (edit: SessionEdit, tx: Transaction) => T) {
    const tx: Transaction = {
      config,
      nowMs: ++this.#nowMs,
      adviseOnModel: () => "",
      rules: [],
      lineFronts: [],
      fleet: { nodes: this.#nodes, relayed: [] },
      sessions: Sessions.of([this.#stored]),
      newId: () => `item ${++this.#ids}`,
    };
    const result = decide(tx.sessions.get("s") as SessionEdit, tx);
    const outcome = settleAll(tx, new Map([["s", this.log]]));
    const edit = ("settled" in outcome && outcome.settled.sessions.get("s")) as SessionEdit;
    this.log.push(...edit.records);
    this.#stored = { session: edit.session, items: edit.items };
    return result;
  }

  #act(kind: NonNullable<Parameters<typeof Action.create>[0]>["kind"]) {
    return this.#transact((edit, tx) =>
      perform(edit, { action: Action.create({ kind }) }, tx, { actor: firstUser, traceparent: "" }),
    ).catch((error) => {
      if (!(error instanceof BatonError && error.code === "conflict")) throw error;
    });
  }

  async #ask(what: Extract<Step, { client: number }>["do"], client: number, n: number) {
    const view = this.#views[client];
    const sent = this.sent.find(({ itemId }) => itemId === view?.queue.at(n % view.queue.length)?.id);
    const text = `text ${this.#nowMs}`;
    if (what === "queue" || what === "steer" || what === "interrupt") {
      const receipt = await this.#act({ $case: "say", value: { text, mode: what } });
      this.sent.push({ itemId: receipt?.itemId ?? "", text, mode: what, removed: false });
    } else if (what === "edit" && sent) {
      if (await this.#act({ $case: "queueEdit", value: { target: sent, text } })) sent.text = text;
    } else if (what === "remove" && sent) {
      if (await this.#act({ $case: "queueRemove", value: sent })) sent.removed = true;
    } else if (what === "stop") await this.#act({ $case: "stop", value: { turn: n === 0 ? view?.turn : 0 } });
    else if (what === "resume") await this.#act({ $case: "queueResume", value: {} });
    this.#views[client] = viewOf(this.#stored);
  }

  /** The holder delivers the steers that it knows of, or else ends the turn. */
  async #write() {
    const { holder, epoch } = this.#stored.session.assignment;
    const { head, turn, node } = viewOf(this.#stored);
    if (!holder || this.#inFlight?.epoch === epoch) return;
    const kinds = (await this.#transact(controlOf)).items.map(({ kind }) => kind);
    const steers = kinds.flatMap((kind) =>
      kind?.$case === "message" ? [{ type: "user_message" as const, ...kind.value }] : [],
    );
    const stopped = kinds.some((kind) => kind?.$case === "stop");
    const bodies: EventBody[] =
      steers.length > 0 && !stopped ? steers : [{ type: "done", reason: stopped ? "stopped" : "completed" }];
    const records = bodies.map((body, n) => ({
      ...body,
      sessionId: "s",
      seq: head + n + 1,
      atMs: 0,
      node,
      epoch,
      turn,
    }));
    this.#inFlight = readAppend(
      holder.nodeId,
      Append.create({ sessionId: "s", epoch, records: encodeEvents(records) }),
    );
    this.#appends.push(this.#inFlight as Incoming);
  }

  async #arrive(append?: Incoming) {
    if (!append) return;
    await this.#transact((edit, tx) => {
      const verdict = screen(edit, append, tx);
      expect(verdict).not.toBe("broken");
      if (!verdict) accept(edit, append, tx);
    });
    if (append === this.#inFlight) this.#inFlight = undefined;
  }
}

test("however prompts, steers, edits, removals, stops and failovers interleave, each message is delivered once and in order, or was removed", async () => {
  const property = fc.asyncProperty(fc.array(step, { maxLength: 60, size: "max" }), async (steps) => {
    const world = new World();
    for (const next of steps) await world.take(next);
    await world.settle();
    const breaches: string[] = [];
    const demand = (holds: unknown, breach: string) => holds || breaches.push(breach);
    checkMessages(world.sent, world.log, demand);
    checkWriters(world.log, demand);
    checkTurns(world.log, demand);
    expect(breaches).toEqual([]);
  });
  await fc.assert(property, { numRuns: 500 });
});
