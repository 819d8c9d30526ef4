import { once } from "node:events";
import { type Client, connect } from "@baton/client";
import { batonHome } from "@baton/config/home";
import { BatonError, type CreateRequest, version } from "@baton/protocol";
import { type CallToolResult, McpServer } from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
import { z } from "zod";
import { pull } from "../../client/files/pull.ts";
import { findSessions } from "../../client/output/listing.ts";
import { sessionRequest, startSession } from "../../client/session/start-session.ts";
import { exitAfterOutput } from "../../failure.ts";
import type { SessionFlags } from "../../session-flags.ts";
import { checkPlainText, directoryWithin, excessOf } from "./bounds.ts";
import { watchProgress } from "./progress.ts";

const instructions = `Baton runs agent sessions on the user's machines, and carries them on when a machine dies. \
Start a session with a task that stands on its own, watch it until it is idle, then pull its files if it worked in a copy.`;

const sessionId = z.string().min(1).describe("The session's id, or a unique prefix");
// MCP clients give up on a call after 60 s by default.
const waitSeconds = z.number().min(0).max(3600).default(45).describe("How long to wait for the turn to end");

function result(value: object): CallToolResult {
  return { content: [{ type: "text", text: JSON.stringify(value) }], structuredContent: { ...value } };
}

/** The cluster as the calling agent may use it. */
class Access {
  readonly client: Client = connect();
  readonly #flags: SessionFlags;
  readonly #granted: CreateRequest;
  /** Sessions that this server started or was given. Whatever more they allow since, the user allowed. */
  readonly #own = new Set<string>();

  constructor(flags: SessionFlags) {
    this.#flags = flags;
    this.#granted = sessionRequest(flags, batonHome());
  }

  async start(node: string | undefined, title: string | undefined): Promise<string> {
    const flags = this.#flags;
    const isPlaced = flags.node || flags.preferNode || flags.session || this.#granted.workspace?.kind !== "scratch";
    if (node && isPlaced) {
      const advice = "To let you choose, they can start `baton mcp serve` with --scratch or --send DIR.";
      throw new BatonError("invalid", `The user has chosen where sessions run. ${advice}`);
    }
    const { id } = await startSession(this.client, { ...flags, node: node ?? flags.node }, batonHome(), { title });
    this.#own.add(id);
    return id;
  }

  /** The whole id of a session that the caller may direct. */
  async directable(given: string): Promise<string> {
    const session = await this.client.api.sessions.get({ sessionId: given });
    const excess = !this.#own.has(session.id) && excessOf(session, this.#granted);
    if (!excess) return session.id;
    throw new BatonError("conflict", `That session ${excess}, which goes beyond the flags of \`baton mcp serve\`.`);
  }
}

function registerTurnTools(server: McpServer, access: Access): void {
  const { client } = access;
  const sayAndWatch = async (
    id: string,
    say: { text: string; mode?: "queue" | "steer" | "interrupt" },
    seconds: number,
    signal: AbortSignal,
  ): Promise<CallToolResult> => {
    const { after } = await client.act(id, { $case: "say", value: say }, { signal });
    return result(await watchProgress(client, id, { after, waitMs: seconds * 1000, signal }));
  };

  server.registerTool(
    "start_session",
    {
      description: "Give a task to a new agent session on the cluster. It sees nothing of your conversation.",
      inputSchema: z.strictObject({
        prompt: z.string().min(1),
        title: z.string().optional(),
        node: z.string().optional().describe("Run on this node. By default Baton chooses"),
        wait_seconds: waitSeconds,
      }),
    },
    async ({ prompt, title = "", node, wait_seconds }, { mcpReq }) => {
      const text = checkPlainText(prompt);
      return sayAndWatch(await access.start(node, title), { text, mode: "queue" }, wait_seconds, mcpReq.signal);
    },
  );
  server.registerTool(
    "message_session",
    {
      description: "Send a session a message. An idle session starts a new turn.",
      inputSchema: z.strictObject({
        session_id: sessionId,
        text: z.string().min(1),
        if_busy: z
          .enum(["steer", "queue", "interrupt"])
          .default("steer")
          .describe("During a turn: deliver after its current calls, after the turn, or at once"),
        wait_seconds: waitSeconds,
      }),
    },
    async ({ session_id, text, if_busy, wait_seconds }, { mcpReq }) => {
      const say = { text: checkPlainText(text), mode: if_busy };
      return sayAndWatch(await access.directable(session_id), say, wait_seconds, mcpReq.signal);
    },
  );
  server.registerTool(
    "answer_question",
    {
      description: "Answer the questions that a session has asked. This can't approve a call.",
      inputSchema: z.strictObject({
        session_id: sessionId,
        answers: z.array(z.string()).describe("One for each question, in order"),
      }),
    },
    async ({ session_id, answers }) => {
      const value = { decision: "reply" as const, replies: answers.map((answer) => ({ values: [answer] })) };
      const { message } = await client.act(await access.directable(session_id), { $case: "answer", value });
      return result({ message });
    },
  );
  server.registerTool(
    "stop_session",
    { description: "End a session's turn.", inputSchema: z.strictObject({ session_id: sessionId }) },
    async ({ session_id }) => {
      const { message } = await client.act(await access.directable(session_id), { $case: "stop", value: {} });
      return result({ message });
    },
  );
  server.registerTool(
    "pull_session",
    {
      description: "Merge a session's files and commits into a directory here. Local edits are kept.",
      inputSchema: z.strictObject({
        session_id: sessionId,
        dir: z.string().default(".").describe("The project's directory, or one below it"),
        dry_run: z.boolean().default(false).describe("Only list what would change"),
      }),
    },
    async ({ session_id, dir, dry_run }) =>
      result((await pull(client, session_id, directoryWithin(dir), { dryRun: dry_run })).report),
  );
}

function registerReadingTools(server: McpServer, client: Client): void {
  const annotations = { readOnlyHint: true };
  server.registerTool(
    "watch_session",
    {
      description: "Read what a session has done, and wait until its turn ends or it needs someone.",
      inputSchema: z.strictObject({
        session_id: sessionId,
        cursor: z.int().min(0).default(0).describe("From the last result, to get only what is new"),
        wait_seconds: waitSeconds,
      }),
      annotations,
    },
    async ({ session_id, cursor, wait_seconds }, { mcpReq: { signal } }) =>
      result(await watchProgress(client, session_id, { after: cursor, waitMs: wait_seconds * 1000, signal })),
  );
  server.registerTool(
    "list_sessions",
    {
      description: "The 30 most recently active sessions. `search` takes words to find in their conversations.",
      inputSchema: z.strictObject({ search: z.string().optional() }),
      annotations,
    },
    async ({ search }) => {
      const { sessions } = await findSessions(client, { search }, 30);
      return result({
        sessions: sessions.map(({ id, title, state, node, match }) => ({
          session_id: id,
          title,
          state,
          node,
          match: match?.text,
        })),
      });
    },
  );
  server.registerTool("list_nodes", { description: "The machines that sessions run on.", annotations }, async () => {
    const { nodes } = await client.api.nodes.list({});
    return result({ nodes: nodes.map(({ name, state, os, labels }) => ({ name, state, os, labels })) });
  });
}

export async function serveMcp(flags: SessionFlags): Promise<void> {
  const access = new Access(flags);
  serveStdio(() => {
    const server = new McpServer({ name: "baton", version }, { instructions });
    registerTurnTools(server, access);
    registerReadingTools(server, access.client);
    return server;
  });
  // A watch that is still open would keep the process alive.
  await once(process.stdin, "end");
  exitAfterOutput();
}
