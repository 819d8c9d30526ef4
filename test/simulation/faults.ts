import { setTimeout as sleep } from "node:timers/promises";
import type { Dice } from "../faults/dice.ts";
import { coordinators, leaseMs, nodes } from "../faults/plan.ts";
import { packsDisk } from "./coordinator.ts";
import { diskOf } from "./disks.ts";
import { mishaps } from "./network.ts";
import type { Process } from "./process.ts";
import type { Simulation } from "./simulation.ts";

interface Part {
  process: Process;
  restart(): unknown;
}

/** Begins a fault, and gives what ends it. */
type Fault = (target: string) => (() => unknown) | Promise<() => unknown>;

const servers = [...coordinators, "nats", "postgres"];
/** Nodes count twice, since their faults are the ones that move sessions. */
const everyone = [...nodes, ...nodes, ...servers];

/** Breaks the parts of a simulation, a few at a time, and the messages between them. */
export class Faults {
  /** Of each fault so far. */
  readonly kinds: string[] = [];
  /** How many of them hit a whole part. */
  outages = 0;
  readonly #simulation: Simulation;
  readonly #dice: Dice;
  readonly #broken = new Set<string>();

  constructor(simulation: Simulation, dice: Dice) {
    this.#simulation = simulation;
    this.#dice = dice;
    simulation.network.onMishap = (mishap) => this.kinds.push(mishap);
  }

  /** Resolves when `isOver` has come true, and all is well again. */
  async inflict(isOver: () => boolean) {
    const repeat = async (step: () => Promise<void>) => {
      while (!isOver()) await step();
    };
    await Promise.all([repeat(() => this.#storm()), repeat(() => this.#breakOne()), repeat(() => this.#breakOne())]);
  }

  /** Each storm brings some of the mishaps and not the others, since one that is always present hides the rest. */
  async #storm() {
    const [dice, { odds }] = [this.#dice, this.#simulation.network];
    for (const mishap of mishaps)
      odds[mishap] = dice.oneIn(2) ? dice.pick([0.01, 0.03, 0.1, 0.3]) / weights[mishap] : 0;
    await sleep(dice.between(500, 4000));
    for (const mishap of mishaps) odds[mishap] = 0;
    await sleep(dice.between(0, 500));
  }

  async #breakOne() {
    const dice = this.#dice;
    await sleep(dice.between(0, 2 * leaseMs));
    const [kind, targets, fault] = dice.pick(this.#deck());
    const target = dice.pick(targets);
    if (this.#broken.has(target)) return;
    this.#broken.add(target);
    this.kinds.push(kind);
    this.outages++;
    const end = await fault(target);
    // A silence is noticed only if it outlasts the lease, so these fall on both sides of it.
    await sleep(dice.between(50, leaseMs * (nodes.includes(target) ? 3 : 1.4)));
    await end();
    this.#broken.delete(target);
  }

  #deck(): [kind: string, targets: string[], fault: Fault][] {
    const dice = this.#dice;
    const { network, world, holders } = this.#simulation;
    const node = (target: string) => this.#simulation.nodes[nodes.indexOf(target)];
    const ending =
      (end: (target: string) => unknown): Fault =>
      async (target) => {
        await end(target);
        return () => this.#restart(target);
      };
    const freeze =
      (isAsleep: boolean): Fault =>
      (target) => {
        const { process } = this.#part(target);
        process.freeze(isAsleep);
        return () => process.thaw();
      };
    const closeLid: Fault = async (target) => {
      const { running } = node(target) ?? {};
      await running?.beforeSleep();
      const wake = await freeze(true)(target);
      return () => {
        wake();
        node(target)?.process.run(() => running?.afterSleep());
      };
    };
    const cut =
      (pick: () => string | undefined): Fault =>
      (target) => {
        network.cutOff(target, pick());
        return () => network.heal(target);
      };
    const stepClock: Fault = (target) => {
      this.#part(target).process.skewMs += dice.pick([-1, 1]) * dice.pick([100, 600, 5000, 20_000]);
      if (target === "postgres") holders.excusedUntilMs = Date.now() + 2 * leaseMs;
      return () => {};
    };
    const fill: Fault = (target) => {
      const disk = target === "packs" ? packsDisk : diskOf(target);
      world.disks.full.add(disk);
      return () => world.disks.full.delete(disk);
    };
    return [
      ["kill", everyone, ending((target) => (node(target) ?? this.#part(target).process).kill())],
      ["cut the power", nodes, ending((target) => this.#part(target).process.kill())],
      ["terminate", nodes, ending((target) => node(target)?.terminate())],
      ["freeze", everyone, freeze(false)],
      ["sleep", nodes, freeze(true)],
      ["close the lid", nodes, closeLid],
      ["cut off", everyone, cut(() => undefined)],
      ["cut one link", [...nodes, ...coordinators], cut(() => dice.pick(servers))],
      ["step a clock", [...nodes, ...coordinators, "postgres", "postgres"], stepClock],
      ["fill a disk", ["packs", "postgres"], fill],
    ];
  }

  #part(name: string): Part {
    const { nodes, coordinators, nats, postgres } = this.#simulation;
    return [...nodes, ...coordinators, nats, postgres].find(({ process }) => process.host === name) as Part;
  }

  /** A coordinator refuses to start while another fault keeps Postgres down. */
  async #restart(name: string) {
    for (;;) {
      try {
        return await this.#part(name).restart();
      } catch {
        await sleep(200);
      }
    }
  }
}

/** Those that hold up a whole connection are made rarer, so that work still gets done. */
const weights = { drop: 1, delay: 5, double: 0.3, reorder: 0.4, "lose a reply": 1, "lose a commit's reply": 5 };
