import { stripVTControlCharacters } from "node:util";
import * as acp from "@agentclientprotocol/sdk/unstable";
import { limits, ModelError, messageOf } from "@baton/protocol";
import { type Clock, sleep } from "@baton/runtime";
import type { PipedProcess } from "@baton/tools";
import { messageStream } from "./messages.ts";
import type { AgentSpec } from "./spec.ts";

/** What an agent may tell or ask its client. */
export interface Listener {
  /** While a promise that it returns is pending, the agent's output is not read. */
  update(update: acp.SessionUpdate): Promise<void> | void;
  permit(request: acp.RequestPermissionRequest): Promise<acp.RequestPermissionResponse>;
  ask(request: acp.CreateElicitationRequest): Promise<acp.CreateElicitationResponse>;
}

/** Between prompts there is no turn to record a call in, so none is allowed. */
export const nobody: Listener = {
  update: () => {},
  permit: async () => ({ outcome: { outcome: "cancelled" } }),
  ask: async () => ({ action: "cancel" }),
};

interface Options {
  spec: AgentSpec;
  tree: PipedProcess;
  clock: Clock;
  listener: Listener;
  redact(text: string): string;
}

const authRequired = -32000;
/** For a process whose stdout has closed to exit, and for its last words to arrive. */
const exitWaitMs = 500;

function describeRefusal({ message, data }: acp.RequestError): string {
  const { details, message: inner } = Object(data);
  const cause = [details, inner, data].find((part) => typeof part === "string" && !message.includes(part));
  return [message, cause].filter(Boolean).join(": ").slice(0, limits.agent.stderrChars);
}

/** The line to one agent's process. Whatever goes wrong with it becomes a `ModelError` that a user can act on. */
export class Connection {
  /** When the agent last wrote anything. */
  heardAtMs: number;
  readonly #options: Options;
  readonly #rpc: acp.ClientConnection;
  readonly #pipesClosed: Promise<unknown>;
  #stderr = "";
  #strays = { count: 0, last: "" };
  #sinceProgress = { updates: 0, chars: 0 };
  #handling?: Promise<void>;
  #fault?: string;

  constructor(options: Options) {
    const { tree, listener, clock } = options;
    const { stdin, stdout, stderr } = tree.child;
    this.#options = options;
    this.heardAtMs = clock.monotonic();
    this.#pipesClosed = new Promise((resolve) => tree.child.once("close", resolve));
    // More is kept than is shown, so that a login which is cut in two is not among what is shown.
    stderr.setEncoding("utf8").on("data", (text: string) => {
      this.#stderr = (this.#stderr + text).slice(-4 * limits.agent.stderrChars);
    });
    // What the agent started must not outlive it, nor hold its pipes open.
    void tree.exited.then(() => tree.kill());
    const stream = messageStream(stdin, stdout, {
      screen: (line) => this.#screen(line),
      onStray: (line) => this.#noteStray(line),
      ready: () => this.#handling,
    });
    this.#rpc = acp
      .client({ name: "baton" })
      .onNotification("session/update", ({ params }) => this.#handle(() => listener.update(params.update)))
      .onRequest("session/request_permission", ({ params }) => listener.permit(params))
      .onRequest("elicitation/create", ({ params }) => listener.ask(params))
      .connect(stream);
  }

  get isOpen(): boolean {
    return !this.#rpc.signal.aborted;
  }

  async request<Method extends acp.AgentRequestMethod>(
    method: Method,
    params: acp.AgentRequestParamsByMethod[Method],
  ): Promise<acp.AgentRequestResponsesByMethod[Method]> {
    try {
      return await this.#rpc.agent.request(method, params);
    } catch (error) {
      throw await this.#explain(error);
    }
  }

  cancel(sessionId: string): void {
    this.#rpc.agent.notify("session/cancel", { sessionId }).catch(() => {});
  }

  /** The agent has done something useful, so what it wrote until now was no flood. */
  noteProgress(): void {
    this.#sinceProgress = { updates: 0, chars: 0 };
    this.#strays.count = 0;
  }

  /** Kills the agent. `fault` completes a sentence that begins with its name. */
  fail(fault: string): void {
    this.#fault ??= fault;
    this.#rpc.close();
    void this.#options.tree.kill();
  }

  /** Gives the agent a moment to save its state, and then ends all that it started. */
  async end(): Promise<void> {
    this.#fault ??= "was ended";
    this.#rpc.close();
    this.#options.tree.child.stdin.end();
    await this.#options.tree.end();
  }

  #handle(work: () => Promise<void> | void): void {
    try {
      this.#handling = work()?.catch((error) => this.fail(messageOf(error)));
    } catch (error) {
      this.fail(messageOf(error));
    }
  }

  #screen(line: string): string {
    const { maxUpdates, maxUpdateChars } = limits.agent;
    const seen = this.#sinceProgress;
    this.heardAtMs = this.#options.clock.monotonic();
    seen.chars += line.length;
    if (++seen.updates > maxUpdates || seen.chars > maxUpdateChars) throw new Error("flooded its output");
    return this.#options.redact(line);
  }

  #noteStray(line: string): void {
    this.#strays.last = line.slice(0, 200);
    if (++this.#strays.count > limits.agent.maxStrayLines) throw new Error("does not speak ACP on its stdout");
  }

  async #explain(error: unknown): Promise<ModelError> {
    const { spec, redact } = this.#options;
    const refusal = error instanceof acp.RequestError && !this.#fault ? error : undefined;
    const needsLogin = refusal?.code === authRequired;
    const advice = spec.loginAdvice ?? "Log in to it on that machine, or give it a model with --model.";
    const lead = !refusal
      ? `${await this.#causeOfEnd(error)}.`
      : needsLogin
        ? `is not logged in (${describeRefusal(refusal)}). ${advice}`
        : `failed: ${describeRefusal(refusal)}`;
    const stderr = redact(stripVTControlCharacters(this.#stderr)).trim().slice(-limits.agent.stderrChars);
    const parts = [
      `The agent ${spec.name} ${lead}`,
      !refusal && this.#strays.last && `Its stdout held: ${this.#strays.last}`,
      stderr && `The end of its stderr:\n${stderr}`,
    ];
    return new ModelError(needsLogin ? "agent_auth" : "agent_failed", parts.filter(Boolean).join("\n"));
  }

  async #causeOfEnd(error: unknown): Promise<string> {
    const { tree, clock } = this.#options;
    // An error of the stream is one of this file's faults. Otherwise the stream just ended.
    if (!this.#fault && !tree.child.stdout.readableEnded) this.fail(messageOf(error));
    const patience = sleep(clock, exitWaitMs);
    const exit = await Promise.race([tree.exited, patience]);
    await Promise.race([this.#pipesClosed, patience]);
    if (!exit) this.fail("closed its stdout");
    else if ("error" in exit) this.fail(`could not be started: ${exit.error.message}`);
    else this.fail(exit.signal ? `was killed by ${exit.signal}` : `exited with status ${exit.code}`);
    return this.#fault as string;
  }
}
