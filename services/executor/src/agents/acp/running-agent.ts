import * as acp from "@agentclientprotocol/sdk/unstable";
import { type AgentCommand, limits, ModelError, safeLine, version } from "@baton/protocol";
import type { Clock } from "@baton/runtime";
import { textOfBlock } from "./calls.ts";
import { Connection, type Listener, nobody } from "./connection.ts";
import type { Launched } from "./launch.ts";
import type { AgentSpec } from "./spec.ts";

/** The agent could not go on with its own conversation. A new one may still work. */
export class ResumeError extends ModelError {}

function commandOf({ name, description, input }: acp.AvailableCommand): AgentCommand {
  const short = (text = ""): string => safeLine(text, limits.agent.commands.chars);
  return { name: short(name).replace(/^\//, ""), about: short(description), args: short(input?.hint) };
}

/** An agent's process, with the one conversation that is open in it. */
export class RunningAgent {
  readonly connection: Connection;
  readonly redact: (text: string) => string;
  conversationId = "";
  takesImages = false;
  /** Undefined until it has listed them. */
  commands?: AgentCommand[];
  /** The model that it says it uses. */
  model?: string;
  /** What it says that the conversation has cost. */
  costUsd?: number;
  readonly #spec: AgentSpec;
  readonly #launched: Launched;
  readonly #clock: Clock;
  #listener = nobody;
  #mode?: string;
  #options: readonly acp.SessionConfigOption[] = [];
  #newCostUsd = 0;
  /** What it has said since it announced that the prompt has failed. */
  #failure?: string;

  constructor(spec: AgentSpec, launched: Launched, clock: Clock) {
    const { tree, redact } = launched;
    this.#spec = spec;
    this.#launched = launched;
    this.#clock = clock;
    this.redact = redact;
    const listener: Listener = {
      update: (update) => {
        this.#note(update);
        if (spec.announcesFailure?.(update)) this.#failure = "";
        if (this.#failure !== undefined && update.sessionUpdate === "agent_message_chunk") {
          this.#failure = safeLine(this.#failure + textOfBlock(update.content), limits.agent.stderrChars);
          return undefined;
        }
        return this.#listener.update(update);
      },
      permit: (request) => this.#listener.permit(request),
      ask: (request) => this.#listener.ask(request),
    };
    this.connection = new Connection({ spec, tree, clock, listener, redact });
  }

  /** Resumes the conversation if the agent knows how, and otherwise starts one. Returns whether it resumed. */
  async open(cwd: string, resume?: { conversationId: string; costUsd?: number }): Promise<boolean> {
    const withinMs = Math.min(limits.agent.startMs, this.#spec.stallMs ?? limits.agent.startMs);
    const timer = this.#clock.after(withinMs, () => this.connection.fail(`did not start within ${withinMs / 1000} s`));
    try {
      const capabilities = await this.#initialize();
      const request = { cwd, mcpServers: [], _meta: this.#launched.meta };
      // A load replays the conversation, which nobody is listening to.
      const method = capabilities.sessionCapabilities?.resume
        ? "session/resume"
        : capabilities.loadSession && "session/load";
      if (!resume || !method) {
        const opened = await this.connection.request("session/new", request);
        this.#opened(opened.sessionId, opened);
        return false;
      }
      const sessionId = resume.conversationId;
      const opened = await this.connection.request(method, { ...request, sessionId }).catch((error: ModelError) => {
        throw error.code === "agent_auth" ? error : new ResumeError(error.code, error.message);
      });
      this.#opened(sessionId, opened);
      this.costUsd ??= this.#spec.costIsPerProcess ? undefined : resume.costUsd;
      this.#newCostUsd = 0;
      return true;
    } finally {
      timer.cancel();
    }
  }

  /** `isCancelled` covers the moment before the prompt is sent, in which a cancel would be lost. */
  async prompt(
    prompt: acp.ContentBlock[],
    listener: Listener,
    isCancelled: () => boolean,
    effort?: string,
  ): Promise<acp.PromptResponse> {
    const sessionId = this.conversationId;
    const modeId = this.#launched.mode;
    // The agent may have left the mode in which it asks.
    if (modeId && modeId !== this.#mode) await this.connection.request("session/set_mode", { sessionId, modeId });
    this.#mode = modeId;
    if (effort) await this.#setEffort(effort);
    if (isCancelled()) return { stopReason: "cancelled" };
    this.#listener = listener;
    this.connection.noteProgress();
    try {
      const response = await this.connection.request("session/prompt", { sessionId, prompt });
      if (this.#failure === undefined) return response;
      throw new ModelError("agent_failed", `The agent ${this.#spec.name} failed: ${this.#failure.trim()}`);
    } finally {
      this.#failure = undefined;
      this.#listener = nobody;
    }
  }

  /** What it has spent since this was last asked. Undefined if it has never said. */
  takeCostUsd(): number | undefined {
    const spent = this.#newCostUsd;
    this.#newCostUsd = 0;
    return this.costUsd === undefined ? undefined : spent;
  }

  async #initialize(): Promise<acp.AgentCapabilities> {
    const { protocolVersion, agentCapabilities = {} } = await this.connection.request("initialize", {
      protocolVersion: acp.PROTOCOL_VERSION,
      clientInfo: { name: "baton", version },
      clientCapabilities: { elicitation: { form: {} }, session: { notices: {} } },
    });
    if (protocolVersion !== acp.PROTOCOL_VERSION) {
      const versions = `speaks version ${protocolVersion} of ACP, and Baton version ${acp.PROTOCOL_VERSION}`;
      throw new ModelError("agent_failed", `The agent ${this.#spec.name} ${versions}.`);
    }
    this.takesImages = agentCapabilities.promptCapabilities?.image ?? false;
    return agentCapabilities;
  }

  /** Only where the agent has a level of that name. */
  async #setEffort(value: string): Promise<void> {
    const option = this.#options.find(({ category }) => category === "thought_level");
    if (option?.type !== "select" || option.currentValue === value) return;
    const levels = option.options.flatMap((each) => ("group" in each ? each.options : [each]));
    if (!levels.some((level) => level.value === value)) return;
    const request = { sessionId: this.conversationId, configId: option.id, value };
    this.#noteOptions((await this.connection.request("session/set_config_option", request)).configOptions ?? []);
  }

  #opened(conversationId: string, response: acp.ResumeSessionResponse | undefined): void {
    this.conversationId = conversationId;
    this.#mode = response?.modes?.currentModeId;
    this.#noteOptions(response?.configOptions ?? []);
  }

  #noteOptions(options: readonly acp.SessionConfigOption[]): void {
    this.#options = options;
    const value = options.find(({ category }) => category === "model")?.currentValue;
    if (typeof value === "string") this.model = safeLine(value, 100);
  }

  #note(update: acp.SessionUpdate): void {
    switch (update.sessionUpdate) {
      case "available_commands_update":
        this.commands = update.availableCommands.slice(0, limits.agent.commands.count).map(commandOf);
        break;
      case "current_mode_update":
        this.#mode = update.currentModeId;
        break;
      case "config_option_update":
        this.#noteOptions(update.configOptions);
        break;
      case "usage_update": {
        const { amount = -1, currency } = update.cost ?? {};
        if (currency !== "USD" || amount < 0) break;
        // The amount is a running total. One that has fallen was started again from zero.
        const before = this.costUsd ?? 0;
        this.#newCostUsd += amount >= before ? amount - before : amount;
        this.costUsd = amount;
      }
    }
  }
}
