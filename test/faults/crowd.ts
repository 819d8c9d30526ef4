import { setTimeout as sleep } from "node:timers/promises";
import type { Client } from "@baton/client";
import { type Event, hasCode, secretOf } from "@baton/protocol";
import { eventually } from "../support/eventually.ts";
import type { linkOver } from "../support/link.ts";
import { Dice } from "./dice.ts";
import type { Evidence, Story } from "./evidence.ts";
import { accountOf } from "./gather.ts";
import { nodes, scheduleSeconds } from "./plan.ts";
import { checkCommand } from "./script.ts";
import { findStalls } from "./stalls.ts";
import { User } from "./user.ts";

/** What the users need of a cluster, real or simulated. */
export interface Venue {
  /** An operator's, one for each coordinator. */
  clients: Client[];
  clientsOf(secret: string): Client[];
  model: string;
  /** A new directory on that node. */
  directory(node: string): string;
  /** Makes a directory large, and returns the checksum of what it added. */
  addBulk?(dir: string): string;
  linkAs(node: string): ReturnType<typeof linkOver>;
}

/** One of each is at work at any time. */
const seats = [
  ["scratch", { permissions: "full" }],
  ["scratch", { permissions: "full", check: checkCommand }],
  ["scratch", { permissions: "ask" }],
  ["portable", { permissions: "full" }],
  ["portable", { permissions: "full" }],
  ["fixed", { permissions: "full" }],
  ["scratch", { permissions: "full", agent: "outside", check: checkCommand }],
  ["portable", { permissions: "ask", agent: "outside" }],
] as const;
const largeSeat = 3;
const actionsPerSession = 60;
const schedule = { name: "often" };

/** The people at work on a cluster while faults hit it: users, a colleague of theirs, and an operator. */
export class Crowd {
  readonly users: User[] = [];
  readonly findings: Pick<Evidence, "staleWrites" | "trespasses" | "firings" | "stalls"> = {
    staleWrites: [],
    trespasses: [],
    firings: [],
    stalls: [],
  };
  isOver = false;
  readonly #client: Client;
  #colleague: Client[] = [];

  constructor(
    readonly seed: string,
    readonly venue: Venue,
  ) {
    this.#client = venue.clients[0] as Client;
  }

  /** What the cluster has acknowledged. */
  get actions() {
    return this.users.flatMap(({ acknowledged }) => acknowledged);
  }

  get failovers() {
    return this.count((event) => event.type === "node_changed" && event.reason === "failover");
  }

  count(matches: (event: Event) => boolean) {
    return this.users.flatMap(({ watchers }) => watchers[0]?.events.filter(matches) ?? []).length;
  }

  /** Goes on until `breakThings` is done, or someone has failed. */
  async play(breakThings: () => Promise<void>) {
    const { api } = this.#client;
    this.#colleague = this.venue.clientsOf(secretOf((await api.users.add({ name: "colleague" })).token));
    // A client reconnects only to a coordinator that it has once reached.
    for (const client of [...this.venue.clients, ...this.#colleague]) await client.api.nodes.list();
    const session = { settings: { permissions: "full", model: this.venue.model } };
    await api.schedules.add({
      ...schedule,
      cron: `*/${scheduleSeconds} * * * * *`,
      run: { text: "Run on time.", session },
    });
    const actors = [breakThings(), this.#writeLate(), this.#drain(), ...seats.map((seat, n) => this.#sit(seat, n))];
    const ending = actors.map((actor) =>
      actor.finally(() => {
        this.isOver = true;
      }),
    );
    await Promise.allSettled(ending);
    await Promise.all(ending);
  }

  /** Call this when no fault is in effect. See `findStalls`. */
  async awaitRecovery(withinMs: number, describe: () => Promise<object>) {
    this.findings.stalls.push(...(await findStalls(this.#client, withinMs, describe)));
  }

  /** Waits for all sessions to finish, and reads them. One that doesn't in time is for the checks to report. */
  async settle(withinMs: number) {
    const { api } = this.#client;
    await eventually(() => api.schedules.pause(schedule));
    for (const name of nodes) await eventually(() => api.nodes.undrain({ name }));
    const list = async () => (await api.sessions.list({ limit: 1000 })).sessions;
    await Promise.allSettled([
      ...this.users.map((user) => user.finish(withinMs)),
      eventually(
        async () => (await list()).every(({ state, checkpointProblem }) => state === "idle" && !checkpointProblem),
        withinMs,
      ),
    ]);
    const scheduled = (await eventually(list)).filter(({ startedBy }) => startedBy);
    this.findings.firings = (await eventually(() => api.schedules.get(schedule))).firings;
    const stories: Story[] = [...this.users, ...scheduled.map(({ id }) => unwatchedStory(id))];
    const accountsNow = () => Promise.all(stories.map((story) => accountOf(this.#client, story)));
    const subagentsAreIdle = async () =>
      (await accountsNow()).every(({ subagents }) => subagents.every(({ session }) => session.state === "idle"));
    await eventually(subagentsAreIdle, withinMs / 2).catch(() => {});
    return accountsNow();
  }

  close() {
    for (const user of this.users) user.close();
    for (const client of [...this.venue.clients, ...this.#colleague]) client.close();
  }

  async #sit([kind, settings]: (typeof seats)[number], seat: number) {
    const { venue } = this;
    for (let session = 0, last: User | undefined; !this.isOver; session++) {
      const dice = new Dice(`${this.seed}.${seat}.${session}`);
      const node = kind === "scratch" ? "" : dice.pick(nodes);
      const people = { own: venue.clients, colleague: this.#colleague, trespasses: this.findings.trespasses };
      const user = new User(people, dice, { kind, node, dir: node && venue.directory(node) });
      if (seat === largeSeat) user.bulk = venue.addBulk?.(user.workspace.dir);
      await user.open({ ...settings, model: venue.model }, kind === "scratch" && dice.oneIn(2) ? last : undefined);
      this.users.push(user);
      for (let action = 0; action < actionsPerSession && !this.isOver; action++) {
        await sleep(dice.between(50, 700));
        await user.doSomething();
      }
      last = user;
    }
  }

  async #drain() {
    const dice = new Dice(`${this.seed} drains`);
    const { api } = this.#client;
    const unlessUnavailable = (error: unknown) => hasCode(error, "unavailable") || Promise.reject(error);
    for (let tick = 1; !this.isOver; tick++) {
      await sleep(500);
      if (tick % 16 !== 0) continue;
      const name = dice.pick(nodes);
      await api.nodes.drain({ name, deadlineSeconds: 1 }).catch(unlessUnavailable);
      await sleep(dice.between(200, 2000));
      await eventually(() => api.nodes.undrain({ name }), 90_000);
    }
  }

  /**
   * A real stale append is nearly always behind the head too, and is refused for that. These come from the holder and
   * follow the head, so only their epoch gives them away.
   */
  async #writeLate() {
    const dice = new Dice(`${this.seed} late`);
    while (!this.isOver) {
      await sleep(200);
      const last = dice
        .pick([undefined, ...this.users.slice(-seats.length)])
        ?.watchers[0]?.events.findLast(({ seq }) => seq > 0);
      if (!last?.node || last.epoch < 2) continue;
      const link = this.venue.linkAs(last.node);
      const answer = await link.appendAfter(last, last.epoch - 1, 1000).catch(() => undefined);
      if (answer && answer !== "retry") this.findings.staleWrites.push(answer);
      await link.close();
    }
  }
}

function unwatchedStory(id: string): Story {
  return { id, workspace: { kind: "scratch", node: "", dir: "" }, inherited: 0, watchers: [], ownLines: [] };
}
