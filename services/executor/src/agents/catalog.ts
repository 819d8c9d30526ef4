import { isDeepStrictEqual } from "node:util";
import type { Config } from "@baton/config";
import { type AgentOffer, limits } from "@baton/protocol";
import { type Clock, sleep } from "@baton/runtime";
import { declaredAgent, isNoLoginOrCache } from "./acp/declared.ts";
import { knownAgents } from "./acp/known/index.ts";
import type { AgentSpec, Machine } from "./acp/spec.ts";

/** The outside agents that this node knows how to start. One in the config replaces a known one of its name. */
export class Catalog {
  readonly machine: Machine;
  readonly #specs: Map<string, AgentSpec>;

  constructor(config: Pick<Config, "agents">, machine: Machine) {
    const declared = Object.entries(config.agents).map(([name, entry]) => declaredAgent(name, entry));
    this.machine = machine;
    this.#specs = new Map([...knownAgents, ...declared].map((spec) => [spec.name, spec]));
  }

  find(name: string): AgentSpec | undefined {
    return this.#specs.get(name);
  }

  /** Whether a path in a session's directory of agents' memories follows the session. See `AgentMemory`. */
  carries(path: string): boolean {
    const [name = "", ...rest] = path.split("/");
    if (rest.length === 0) return !name.endsWith(".tmp");
    return (this.find(name)?.carries ?? isNoLoginOrCache)(rest.join("/"));
  }

  /** Those that are installed now. */
  async offers(): Promise<AgentOffer[]> {
    const found = [...this.#specs.values()].map(async (spec) => {
      const installed = await spec.detect(this.machine).catch(() => undefined);
      return installed ? [{ name: spec.name, login: installed.login }] : [];
    });
    return (await Promise.all(found)).flat();
  }

  /** Calls `report` whenever the offers differ from the last that were reported, until `signal` is aborted. */
  async watch(
    reported: AgentOffer[],
    report: (offers: AgentOffer[]) => Promise<unknown>,
    { clock, signal }: { clock: Clock; signal: AbortSignal },
  ): Promise<void> {
    for (let last = reported; !signal.aborted; ) {
      try {
        await sleep(clock, limits.agent.detectMs, signal);
        const offers = await this.offers();
        if (!isDeepStrictEqual(offers, last)) await report(offers);
        last = offers;
      } catch {
        // The next round reports it again.
      }
    }
  }
}
