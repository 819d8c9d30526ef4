import { randomUUID } from "node:crypto";
import { existsSync, renameSync } from "node:fs";
import { rm } from "node:fs/promises";
import { join } from "node:path";
import type { AgentDriver } from "@baton/agent";
import { createModel } from "@baton/models";
import { type AgentChoice, type Control, isOutsideAgent, ModelError } from "@baton/protocol";
import type { Clock } from "@baton/runtime";
import type { NodeTools, PipedProcess, SessionToolbox } from "@baton/tools";
import type { SessionFiles } from "../workspace/session-files.ts";
import { AgentMemory } from "./acp/memory.ts";
import { ProcessPool } from "./acp/pool.ts";
import type { AgentSpec } from "./acp/spec.ts";
import { builtinAgent } from "./builtin/driver.ts";
import type { Catalog } from "./catalog.ts";
import { type ModelAccess, modelOptions } from "./models.ts";

/** A session that this node holds, as its agent needs it. */
export interface AgentSession {
  id: string;
  arrivalEpoch: number;
  control: Control;
  files: SessionFiles;
  toolbox: SessionToolbox;
  /** The secrets that an outside agent may have. */
  env: Readonly<Record<string, string>>;
  /** Aborted when the session is lost. */
  lost: AbortSignal;
}

/** The agents that a node can run. */
export interface Agents {
  /** Throws a `ModelError` if this node lacks the agent, or can't reach the model. */
  driverFor(choice: AgentChoice, session: AgentSession): AgentDriver;
  /** The session has a process here, perhaps an idle one. */
  isRunning(sessionId: string): boolean;
  /** Resolves when that process and all that it started are gone. */
  end(sessionId: string): Promise<void>;
  /** Removes what agents remember of the session on this node. */
  purge(sessionId: string): Promise<void>;
}

interface Options extends ModelAccess {
  name: string;
  catalog: Catalog;
  clock: Clock;
  tools: Pick<NodeTools, "startProcess">;
}

function memoryDirectory(home: string, sessionId: string): string {
  return join(home, "agent-state", sessionId);
}

export class NodeAgents implements Agents {
  readonly #options: Options;
  readonly #pool: ProcessPool;

  constructor(options: Options) {
    this.#options = options;
    this.#pool = new ProcessPool(options.clock);
  }

  driverFor(choice: AgentChoice, session: AgentSession): AgentDriver {
    const driver = this.#driver(choice, session);
    if (!session.control.isBudgeted || !choice.model) return driver;
    const model = createModel(modelOptions(choice.model, session, this.#options));
    return {
      advance: (host): Promise<void> => model.requirePrice(host.inbox.stopSignal).then(() => driver.advance(host)),
      compact: (host): Promise<void> => driver.compact(host),
    };
  }

  #driver({ agent, model }: AgentChoice, session: AgentSession): AgentDriver {
    const { catalog, name } = this.#options;
    if (!isOutsideAgent(agent)) return builtinAgent(createModel(modelOptions(model, session, this.#options)));
    const spec = catalog.find(agent);
    if (!spec) throw new ModelError("agent_failed", `The node ${name} has no agent ${agent}.`);
    let loading: Promise<AgentDriver> | undefined;
    const load = (): Promise<AgentDriver> => (loading ??= this.#outsideDriver(spec, model, session));
    return {
      advance: async (host): Promise<void> => (await load()).advance(host),
      compact: async (host): Promise<void> => (await load()).compact(host),
    };
  }

  isRunning(sessionId: string): boolean {
    return this.#pool.has(sessionId);
  }

  end(sessionId: string): Promise<void> {
    return this.#pool.end(sessionId);
  }

  async purge(sessionId: string): Promise<void> {
    if (this.isRunning(sessionId)) await this.end(sessionId);
    // The session may come back at any moment, so its files leave their place in one step.
    const dir = memoryDirectory(this.#options.home, sessionId);
    const doomed = `${dir}.${randomUUID()}`;
    if (existsSync(dir)) renameSync(dir, doomed);
    await rm(doomed, { recursive: true, force: true, maxRetries: 3 });
  }

  close(): Promise<void> {
    return this.#pool.close();
  }

  /** The SDK is loaded only by a node that runs an outside agent. */
  async #outsideDriver(spec: AgentSpec, model: string, session: AgentSession): Promise<AgentDriver> {
    const { home, catalog, tools } = this.#options;
    const { id, files, toolbox, lost, env } = session;
    const upstream = model ? modelOptions(model, session, this.#options) : undefined;
    const dir = memoryDirectory(home, id);
    const include = (path: string): boolean => catalog.carries(path);
    const tracked = files.trackAgent({ dir, include, beforeRestore: (): Promise<void> => this.end(id) });
    const [{ AcpDriver }] = await Promise.all([import("./acp/driver.ts"), tracked]);
    return new AcpDriver({
      spec,
      upstream,
      lost,
      machine: catalog.machine,
      origin: `${id} ${session.arrivalEpoch}`,
      root: files.root,
      tools: toolbox.outside(),
      pool: this.#pool,
      memory: new AgentMemory(dir, spec.name),
      env,
      startProcess(program, args, options): Promise<PipedProcess> {
        // A secret replaces none of the variables that the agent is set up with, such as its gateway's key.
        const added = Object.entries(env).filter(([name]) => !options.env?.[name]);
        return tools.startProcess(program, args, { ...options, env: { ...options.env, ...Object.fromEntries(added) } });
      },
      saveAttachment: (attachment, bytes): Promise<string> => files.saveAttachment(attachment, bytes),
    });
  }
}
