import { appendFileSync } from "node:fs";
import { join } from "node:path";
import type { Client } from "@baton/client";
import { hasCode, type Session, type Settings } from "@baton/protocol";
import { eventually } from "../support/eventually.ts";
import { codeOf } from "../support/link.ts";
import type { Dice } from "./dice.ts";
import type { Evidence, Sent, Story, Watcher } from "./evidence.ts";
import { nodes } from "./plan.ts";

const patienceMs = 1500;

/** Each has a client for each coordinator. */
interface People {
  own: readonly Client[];
  colleague: readonly Client[];
  /** What the colleague was told before the session was shared. */
  trespasses: Evidence["trespasses"];
}

/** One person at one session, who notes all that the cluster acknowledges. */
export class User implements Story {
  readonly sent: Sent[] = [];
  readonly watchers: Watcher[] = [];
  readonly ownLines: string[] = [];
  readonly acknowledged: string[] = [];
  readonly #closed = new AbortController();
  #isShared = false;
  id = "";
  inherited = 0;
  bulk?: string;

  constructor(
    readonly people: People,
    readonly dice: Dice,
    readonly workspace: Story["workspace"],
  ) {}

  /** As its first window shows it. */
  get session(): Session | undefined {
    return this.watchers[0]?.events.findLast((event) => event.type === "session_updated")?.session;
  }

  /** With a `source`, the session is a fork of that one. */
  async open(settings: Partial<Settings>, source?: Story) {
    const { workspace, dice } = this;
    const placement = { preferNode: workspace.node || dice.pick(nodes) };
    const session = { key: dice.label, placement, settings };
    this.#editOwnFile();
    const fork = (sessionId: string) =>
      this.#insist(({ api }, signal) => api.sessions.fork({ sessionId, session }, { signal })).catch((error) => {
        // A full disk has kept the source's files from being stored.
        if (!hasCode(error, "no_history")) throw error;
      });
    const forked = source && (await fork(source.id));
    const { id, head } =
      forked ?? (await this.#insist(({ api }, signal) => api.sessions.create({ ...session, workspace }, { signal })));
    [this.id, this.inherited] = [id, head];
    if (forked) this.acknowledged.push("fork");
    for (const client of this.people.own) this.#watch(client, 0);
    await this.#say("queue");
  }

  async doSomething() {
    const { dice, session } = this;
    const target = { itemId: dice.pick([...(session?.queue ?? []), { id: this.sent.at(-1)?.itemId }]).id };
    const sent = this.sent.find(({ itemId }) => itemId === target.itemId) as Sent;
    const weights = {
      queue: 8,
      steer: 3,
      interrupt: 2,
      edit: 2,
      remove: 2,
      stop: 1,
      move: 2,
      compact: 1,
      rewind: this.workspace.kind === "scratch" ? 1 : 0,
      share: 1,
      watch: 1,
      wait: 12,
    };
    const choice = dice.weighted(weights);
    await this.#unblock(session);
    if (choice === "queue" || choice === "steer" || choice === "interrupt") {
      if ((session?.queue.length ?? 0) < 3) await this.#say(choice);
    } else if (choice === "edit") {
      const text = `${sent.text}, edited`;
      if (await this.#act({ $case: "queueEdit", value: { target, text } })) sent.text = text;
    } else if (choice === "remove") {
      if (await this.#act({ $case: "queueRemove", value: target })) sent.removed = true;
    } else if (choice === "move") {
      this.#editOwnFile();
      await this.#act({ $case: "move", value: { node: dice.pick(nodes) } });
    } else if (choice === "stop") await this.#act({ $case: "stop", value: {} });
    else if (choice === "compact") await this.#act({ $case: "compact", value: {} });
    else if (choice === "rewind") await this.#rewind();
    else if (choice === "share") await this.#share();
    else if (choice === "watch") this.#watch(dice.pick(this.people.own), dice.between(0, session?.head ?? 0));
  }

  /** Answers and resumes until nothing is left to run. */
  async finish(timeoutMs: number) {
    await eventually(async () => {
      const session = await this.#insist((client, signal) =>
        client.api.sessions.get({ sessionId: this.id }, { signal }),
      );
      await this.#unblock(session);
      const isIdle = session.state === "idle" && session.queue.length + session.steers.length === 0;
      // A full disk fails a checkpoint, which the session then says.
      if (isIdle && session.checkpointProblem) await this.#act({ $case: "checkpoint", value: {} });
      return isIdle && !session.checkpointProblem;
    }, timeoutMs);
  }

  close() {
    this.#closed.abort();
  }

  async #unblock(session?: Session) {
    for (const { callId } of session?.pending ?? []) {
      await this.#act({ $case: "answer", value: { callId, decision: this.dice.oneIn(6) ? "deny" : "once" } });
    }
    if (session?.queueHeld) await this.#act({ $case: "queueResume", value: {} });
  }

  async #rewind() {
    await this.finish(5000).catch(() => {});
    const value = this.dice.oneIn(4) ? { undo: true } : { turn: this.dice.between(0, this.session?.turn ?? 0) };
    await this.#act({ $case: "rewind", value: { ...value, confirmed: true } });
  }

  async #share() {
    if (this.#isShared) return;
    const { colleague, trespasses } = this.people;
    const sessionId = this.id;
    const code = await codeOf(
      this.#insist(({ api }, signal) => api.sessions.read({ sessionId }, { signal }), colleague),
    );
    trespasses.push({ what: `a colleague's read of ${sessionId}`, code, expected: "not_found" });
    await this.#insist(({ api }, signal) =>
      api.sessions.share({ sessionId, user: "colleague", write: true }, { signal }),
    );
    this.#isShared = true;
    this.acknowledged.push("share");
  }

  #editOwnFile() {
    if (!this.workspace.dir) return;
    this.ownLines.push(`the user's line ${this.ownLines.length}.`);
    appendFileSync(join(this.workspace.dir, "notes"), `${this.ownLines.at(-1)}\n`);
  }

  async #say(mode: Sent["mode"]) {
    const text = `message ${this.sent.length} of ${this.dice.label}`;
    const sender = this.#isShared && this.dice.oneIn(2) ? this.people.colleague : this.people.own;
    const receipt = await this.#act({ $case: "say", value: { text, mode } }, sender);
    if (!receipt) throw new Error(`"${text}" was refused`);
    this.sent.push({ itemId: receipt.itemId, text, mode, removed: false });
  }

  /** Undefined if it was refused, as when a turn has taken the prompt first. */
  async #act(kind: Parameters<Client["act"]>[1], clients = this.people.own) {
    const request = { sessionId: this.id, key: crypto.randomUUID(), action: { kind } };
    const send = () => this.#insist((client, signal) => client.api.sessions.act(request, { signal }), clients);
    try {
      const receipt = await send();
      // As if the reply had been lost.
      if (this.dice.oneIn(5)) await send();
      this.acknowledged.push(kind?.$case === "say" ? `${kind.value?.mode}` : `${kind?.$case}`);
      return receipt;
    } catch (error) {
      if (hasCode(error, "conflict", "needs_consent", "no_history")) return undefined;
      throw error;
    }
  }

  /** Repeats a call on each coordinator in turn. An attempt that was given up on may still take effect later. */
  async #insist<T>(call: (client: Client, signal: AbortSignal) => Promise<T>, clients = this.people.own) {
    let attempts = this.dice.between(0, 1);
    const { outcome } = await eventually(async () => {
      const signal = AbortSignal.timeout(patienceMs * Math.max(attempts, 1));
      const outcome = call(clients[attempts++ % clients.length] as Client, signal);
      const unanswered = await outcome.then(
        () => false,
        (error) => signal.aborted || hasCode(error, "unavailable"),
      );
      return unanswered ? undefined : { outcome };
    }, 90_000);
    return outcome;
  }

  #watch(client: Client, after: number) {
    const watcher: Watcher = { after, events: [] };
    this.watchers.push(watcher);
    const follow = async () => {
      for await (const event of client.watch(this.id, { after, signal: this.#closed.signal }))
        watcher.events.push(event);
    };
    follow().catch((error) => {
      if (!this.#closed.signal.aborted) watcher.failure = String(error);
    });
  }
}
