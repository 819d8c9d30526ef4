import { type Config, loadConfig } from "@baton/config";
import {
  Append,
  CreateRequest,
  type Event,
  type EventBody,
  encodeEvents,
  eventFromJson,
  type Loose,
  NodeProfile,
  nodeCapabilities,
  type Receipt,
  type Session,
} from "@baton/protocol";
import { parseInput } from "@baton/transcript";
import { accept, type Incoming, readAppend, screen } from "./accept.ts";
import { type Actor, firstUser } from "./access.ts";
import type { Spending } from "./budgets.ts";
import { createSession } from "./create.ts";
import type { SessionEdit } from "./edit.ts";
import type { NodeState } from "./fleet.ts";
import { perform } from "./inbox/perform.ts";
import { settleAll } from "./placement/settle.ts";
import { holderOf, holdsSlot, type Loaded, viewOf } from "./state.ts";
import { addSession, Sessions, type Transaction } from "./transaction.ts";

const config = { ...loadConfig(import.meta.dirname, {}), model: "relayed/m" };

/** An idle node that is online and allows everything. */
export function node(name: string, profile: Partial<NodeProfile> = {}, state: Partial<NodeState> = {}): NodeState {
  return {
    id: name,
    name,
    owner: firstUser.userId,
    ownerRole: "operator",
    profile: NodeProfile.create({ slots: 4, maxPermissions: "full", capabilities: [...nodeCapabilities], ...profile }),
    boot: 1,
    standing: "live",
    draining: false,
    drainByMs: 0,
    leaving: false,
    sleeping: false,
    seenAtMs: 0,
    running: 0,
    ...state,
  };
}

/** The session `s` and its nodes in memory. Each step is one transaction: a decision, then placement. */
export class Scenario {
  readonly nodes: NodeState[];
  readonly log: Event[] = [];
  rules: Transaction["rules"] = [];
  config: Config = config;
  spending: Spending[] = [];
  #stored: Loaded[] = [];
  #count = 0;

  constructor(create: Loose<typeof CreateRequest> = {}, nodes: NodeState[] = [node("a"), node("b")]) {
    this.nodes = nodes;
    this.decide((tx) =>
      addSession(tx, createSession("s", CreateRequest.create(create), { ...tx, nodes, actor: firstUser })),
    );
  }

  /** A transaction on all that is stored. */
  begin(): Transaction {
    const running = (id: string): number =>
      this.#stored.filter(({ session }) => holdsSlot(session) && holderOf(session) === id).length;
    return {
      config: this.config,
      nowMs: ++this.#count,
      newId: (): string => `id${++this.#count}`,
      adviseOnModel: (): string => "Choose a model.",
      rules: this.rules,
      lineFronts: [],
      servedAt: new Map(),
      spending: this.spending,
      fleet: { nodes: this.nodes.map((node) => ({ ...node, running: running(node.id) })), relayed: ["relayed"] },
      sessions: Sessions.of(this.#stored),
    };
  }

  decide<Result>(decision: (tx: Transaction) => Result): Result {
    const tx = this.begin();
    const result = decision(tx);
    const turns = new Map<string, Event[]>();
    for (;;) {
      const outcome = settleAll(tx, turns);
      if ("settled" in outcome) {
        const edits = outcome.settled.sessions.all();
        this.log.push(...edits.flatMap(({ records }) => records));
        this.#stored = edits.map(({ session, items }) => ({ session, items }));
        this.rules = outcome.settled.rules;
        return result;
      }
      for (const { id } of outcome.needsTurnsOf) turns.set(id, this.recordsOf(id));
    }
  }

  recordsOf(id = "s"): Event[] {
    return this.log.filter(({ sessionId }) => sessionId === id);
  }

  stored(id = "s"): Loaded {
    return this.#stored.find(({ session }) => session.id === id) as Loaded;
  }

  view(id = "s"): Session {
    return viewOf(this.stored(id));
  }

  /** What a user types. */
  type(text: string, id = "s", actor: Actor = firstUser): Receipt {
    return this.decide((tx) =>
      perform(tx.sessions.get(id) as SessionEdit, parseInput(text), tx, { actor, traceparent: "" }),
    );
  }

  changeNode(name: string, change: Partial<NodeState>): void {
    Object.assign(this.nodes.find((node) => node.name === name) as NodeState, change);
    this.decide(() => {});
  }

  /** The append that the holder would send now. */
  nextAppend(bodies: Partial<EventBody>[], flags: Partial<Append> = {}, sessionId = "s"): Incoming {
    const { session } = this.stored(sessionId);
    const { epoch } = session.assignment;
    const envelope = { sessionId, epoch, atMs: 0, node: session.location.node, turn: session.turn.number };
    const records = bodies.map((body, n) =>
      eventFromJson({ ...body, ...envelope, seq: session.log.head + n + 1 } as Event),
    );
    const append = Append.create({ sessionId, epoch, records: encodeEvents(records), ...flags });
    return readAppend(holderOf(session) ?? "", append) as Incoming;
  }

  receive(append: Incoming): string {
    return this.decide((tx) => {
      const edit = tx.sessions.get(append.sessionId) as SessionEdit;
      const verdict = screen(edit, append, tx);
      if (!verdict) accept(edit, append, tx);
      return verdict ?? "accepted";
    });
  }

  append(...call: Parameters<Scenario["nextAppend"]>): string {
    return this.receive(this.nextAppend(...call));
  }

  finish(flags: Partial<Append> = {}, id = "s"): string {
    return this.append([{ type: "done", reason: "completed" }], flags, id);
  }
}
