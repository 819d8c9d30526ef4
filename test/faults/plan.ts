import { setTimeout as sleep } from "node:timers/promises";
import type { Cluster } from "../support/cluster.ts";
import { eventually } from "../support/eventually.ts";
import type { Dice } from "./dice.ts";

export const nodes = ["a", "b", "c"];
export const coordinators = ["coordinator", "coordinator-2"];
export const leaseMs = 1500;
export const scheduleSeconds = 5;

const targets = { node: nodes, coordinator: coordinators, nats: ["nats"], postgres: ["postgres"] };
const remedies = { kill: "restart", terminate: "restart", freeze: "thaw", cutOff: "heal" } as const;

export interface Fault {
  kind: keyof typeof remedies;
  part: keyof typeof targets;
  target: string;
  afterMs: number;
  forMs: number;
}

/** Dealt whole before it is shuffled again, so even a short run has every kind. */
const deck: [Fault["part"], Fault["kind"]][] = [
  ["node", "kill"],
  ["node", "kill"],
  ["node", "freeze"],
  ["node", "freeze"],
  ["node", "cutOff"],
  ["node", "cutOff"],
  ["node", "terminate"],
  ["coordinator", "kill"],
  ["coordinator", "freeze"],
  ["coordinator", "cutOff"],
  ["nats", "kill"],
  ["nats", "freeze"],
  ["postgres", "kill"],
  ["postgres", "freeze"],
];
export const deckSize = deck.length;

/** Endless waves of up to six faults that overlap, each on a target of its own. */
export function* waves(dice: Dice): Generator<Fault[]> {
  let wave: Fault[] = [];
  for (;;) {
    for (const [part, kind] of dice.shuffled(deck)) {
      const spared = () => targets[part].filter((name) => wave.every(({ target }) => target !== name));
      if (wave.length >= dice.between(4, 6) || spared().length === 0) {
        yield wave;
        wave = [];
      }
      const target = dice.pick(spared());
      // A silence is noticed only if it outlasts the lease, so these fall on both sides of it.
      const longestMs = remedies[kind] === "restart" ? 500 : leaseMs * (part === "node" ? 2 : 1.4);
      wave.push({ kind, part, target, afterMs: dice.between(0, 500), forMs: dice.between(longestMs / 5, longestMs) });
    }
  }
}

/** Resolves when the target is well again. */
export async function inflict(cluster: Cluster, { kind, target, afterMs, forMs }: Fault) {
  await sleep(afterMs);
  await cluster[kind](target);
  await sleep(forMs);
  // A coordinator refuses to start while another fault keeps Postgres or NATS down.
  await eventually(() => cluster[remedies[kind]](target).then(() => true));
}
