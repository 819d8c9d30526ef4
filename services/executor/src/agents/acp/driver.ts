import type { ContentBlock } from "@agentclientprotocol/sdk/unstable";
import { type AgentDriver, type Host, notice } from "@baton/agent";
import { createModel, type ModelOptions } from "@baton/models";
import { type Attachment, limits, ModelError, policyOf } from "@baton/protocol";
import { isSampled, traceparentOfTurn } from "@baton/telemetry";
import type { NodeTools, OutsideTools } from "@baton/tools";
import { nobody } from "./connection.ts";
import { Exchange, type Tokens } from "./exchange.ts";
import { launchAgent } from "./launch.ts";
import type { AgentMemory, Bookmark } from "./memory.ts";
import type { ProcessPool } from "./pool.ts";
import { promptAfter } from "./prompt.ts";
import { ResumeError, RunningAgent } from "./running-agent.ts";
import type { AgentSpec, Machine } from "./spec.ts";

export interface AcpSession {
  spec: AgentSpec;
  machine: Machine;
  /** See `Bookmark`. */
  origin: string;
  root: string;
  upstream?: ModelOptions;
  tools: OutsideTools;
  startProcess: NodeTools["startProcess"];
  /** What `startProcess` adds to the environment. */
  env: Readonly<Record<string, string>>;
  pool: ProcessPool;
  /** Its files match the log. */
  memory: AgentMemory;
  /** Aborted when the session is lost. */
  lost: AbortSignal;
  saveAttachment(attachment: Attachment, bytes: Uint8Array): Promise<string>;
}

interface Ready {
  agent: RunningAgent;
  bookmark: Bookmark;
  /** What the process was started with. */
  key: string;
}

/** An agent in a process of its own, spoken to by the Agent Client Protocol. Each step is one prompt. */
export class AcpDriver implements AgentDriver {
  readonly #session: AcpSession;

  constructor(session: AcpSession) {
    this.#session = session;
  }

  advance(host: Host): Promise<void> {
    const { spec, tools, upstream, memory, lost } = this.#session;
    return this.#withAgent(host, async ({ agent, bookmark, key }) => {
      const { texts, images, isPartial } = promptAfter(host.conversation, bookmark.knownSeq);
      const blocks = await Promise.all(images.map((image) => this.#imageBlock(host, agent, image)));
      if (host.inbox.cutSignal.aborted || this.#keyOf(host) !== key) return;
      const price =
        upstream && ((tokens: Tokens): Promise<number | undefined> => createModel(upstream).costUsd(tokens, lost));
      const exchange = new Exchange({ host, spec, agent, tools, model: upstream?.name ?? "", price });
      const prompt = [...texts.map((text): ContentBlock => ({ type: "text", text })), ...blocks];
      const prompted = { ...bookmark, promptedSeq: host.conversation.head };
      await memory.write(prompted);
      const reached = await exchange.run(prompt);
      // The bookmark must never be ahead of the stored log, whose next holder may give those numbers to other records.
      await host.log.commit();
      const knownSeq = isPartial || reached === undefined ? bookmark.knownSeq : reached;
      await memory.write({ ...prompted, knownSeq, savedSeq: bookmark.knownSeq, costUsd: agent.costUsd });
      host.log.appendWithFiles([]);
    });
  }

  async compact(host: Host): Promise<void> {
    const { name } = this.#session.spec;
    const report = (message: string): void => host.log.append(notice("compaction", message));
    if (!host.conversation.agentCommands.some((command) => command.name === "compact"))
      return report(`The agent ${name} has no command to compact its conversation.`);
    try {
      await this.#withAgent(host, async ({ agent }) => {
        const { stopSignal } = host.inbox;
        const giveUp = (): void => agent.connection.fail("did not finish compacting");
        const timer = host.clock.after(this.#session.spec.stallMs ?? limits.agent.stallMs, giveUp);
        stopSignal.addEventListener("abort", giveUp);
        await agent
          .prompt([{ type: "text", text: "/compact" }], nobody, () => stopSignal.aborted)
          .finally(() => {
            timer.cancel();
            stopSignal.removeEventListener("abort", giveUp);
          });
        host.log.appendWithMemory(notice("compaction", `The agent ${name} compacted its conversation.`));
      });
    } catch (error) {
      if (!(error instanceof ModelError)) throw error;
      report(error.message);
    }
  }

  /** All that a process is bound to once it has started. */
  #keyOf({ inbox, conversation }: Host): string {
    const { spec, root, upstream, tools } = this.#session;
    // A process reads TRACEPARENT once, so it can serve only one traced turn.
    const traceparent = traceparentOfTurn(conversation.trace);
    return JSON.stringify([
      isSampled(traceparent) && traceparent,
      spec.name,
      root,
      upstream?.name,
      this.#session.env,
      tools.isGuest,
      tools.confinement(policyOf(inbox.settings)),
    ]);
  }

  /** Does nothing if the turn is stopped while the agent starts. */
  async #withAgent(host: Host, work: (ready: Ready) => Promise<void>): Promise<void> {
    const { pool, lost } = this.#session;
    const kill = (): void => pool.kill(host.sessionId);
    lost.addEventListener("abort", kill);
    try {
      const ready = await this.#ready(host).catch(async (error) => {
        await pool.end(host.sessionId);
        if (!host.inbox.stopSignal.aborted) throw error;
      });
      if (ready) await work(ready);
    } finally {
      lost.removeEventListener("abort", kill);
      pool.rest(host.sessionId);
    }
  }

  async #ready(host: Host): Promise<Ready> {
    const { pool, memory, origin, spec } = this.#session;
    const bookmark = await memory.read(origin);
    if (bookmark && host.conversation.isHidden(bookmark.promptedSeq ?? bookmark.knownSeq)) {
      // It remembers what a rewind took out.
      await pool.end(host.sessionId);
      await memory.erase();
      return this.#start(host, undefined);
    }
    const key = this.#keyOf(host);
    const agent = pool.take(host.sessionId, key);
    if (agent && bookmark?.conversationId === agent.conversationId) return { agent, bookmark, key };
    try {
      return await this.#start(host, bookmark);
    } catch (error) {
      if (!(error instanceof ResumeError) || host.inbox.stopSignal.aborted) throw error;
      const ready = await this.#start(host, undefined);
      const message = `The agent ${spec.name} could not resume its own conversation, and goes on from the session's log.`;
      host.log.append(notice("hand_over", `${message} ${error.message.split("\n")[0]}`));
      return ready;
    }
  }

  async #start(host: Host, resume: Bookmark | undefined): Promise<Ready> {
    const { spec, machine, origin, root, upstream, tools, startProcess, pool, memory } = this.#session;
    const { stopSignal, settings } = host.inbox;
    const key = this.#keyOf(host);
    await pool.end(host.sessionId);
    const policy = policyOf(settings);
    const context = { ...machine, ...tools.confinement(policy), policy, root, stateDir: memory.stateDir, resume };
    const TRACEPARENT = traceparentOfTurn(host.conversation.trace) || undefined;
    const startInTrace: typeof startProcess = (program, args, options) =>
      startProcess(program, args, { ...options, env: { ...options.env, TRACEPARENT } });
    const agent = new RunningAgent(
      spec,
      await launchAgent(spec, { ...context, upstream, tools, startProcess: startInTrace }),
      host.clock,
    );
    pool.add(host.sessionId, key, agent);
    const giveUp = (): void => agent.connection.fail("was stopped");
    if (stopSignal.aborted) giveUp();
    stopSignal.addEventListener("abort", giveUp);
    const resumed = await agent.open(root, resume).finally(() => stopSignal.removeEventListener("abort", giveUp));
    const { conversationId, costUsd } = agent;
    const { knownSeq = 0, promptedSeq } = (resumed && resume) || {};
    const bookmark = { conversationId, root, origin, costUsd, knownSeq, promptedSeq };
    await memory.write(bookmark);
    return { agent, bookmark, key };
  }

  async #imageBlock(host: Host, agent: RunningAgent, image: Attachment): Promise<ContentBlock> {
    const bytes = await host.loadImage(image);
    if (agent.takesImages)
      return { type: "image", mimeType: image.mediaType, data: Buffer.from(bytes).toString("base64") };
    const path = await this.#session.saveAttachment(image, bytes);
    return { type: "text", text: `The user attached the image ${JSON.stringify(image.name)}. It is saved as ${path}.` };
  }
}
