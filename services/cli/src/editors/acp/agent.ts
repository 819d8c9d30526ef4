import { realpathSync } from "node:fs";
import { Readable, Writable } from "node:stream";
import * as acp from "@agentclientprotocol/sdk";
import { type Client, connect } from "@baton/client";
import { batonHome } from "@baton/config/home";
import { hasCode, messageOf, permissionLevels, type Session, version } from "@baton/protocol";
import { unlessMissing } from "../../client/local.ts";
import { startSession } from "../../client/session/start-session.ts";
import { exitAfterOutput } from "../../failure.ts";
import type { SessionFlags } from "../../session-flags.ts";
import { OpenSession } from "./open-session.ts";

const capabilities: acp.AgentCapabilities = {
  loadSession: true,
  promptCapabilities: { image: true, embeddedContext: true },
  sessionCapabilities: { list: {}, resume: {}, close: {} },
};

const errorCodes = { notFound: -32002, invalidParams: -32602, internal: -32603 };

/** The SDK reports any other kind of error as "Internal error", and editors show only the message. */
function withMessages<Context, Result>(
  handle: (context: Context) => Promise<Result>,
): (context: Context) => Promise<Result> {
  return (context) =>
    handle(context).catch((error: unknown) => {
      const kind = hasCode(error, "not_found") ? "notFound" : hasCode(error, "invalid") ? "invalidParams" : "internal";
      throw new acp.RequestError(errorCodes[kind], messageOf(error));
    });
}

/** An editor's modes are the permission levels. */
function modesOf({ settings }: Session): { modes: acp.SessionModeState } {
  const availableModes = permissionLevels.map((id) => ({ id, name: id }));
  return { modes: { currentModeId: settings?.permissions ?? "", availableModes } };
}

/** Serves one editor. Its sessions are ordinary ones, and go on when it leaves. */
class Agent {
  editorCapabilities: acp.ClientCapabilities = {};
  readonly #flags: SessionFlags;
  readonly #open = new Map<string, OpenSession>();
  #connected?: Client;

  constructor(flags: SessionFlags) {
    this.#flags = flags;
  }

  /** Made at first use, so that the editor is told why there is no cluster. */
  get #client(): Client {
    this.#connected ??= connect();
    return this.#connected;
  }

  async create({ cwd }: acp.NewSessionRequest, editor: acp.AgentContext): Promise<acp.NewSessionResponse> {
    const session = await startSession(this.#client, { ...this.#flags, here: cwd }, batonHome());
    await this.#attach(session, { sessionId: session.id, cwd, editor, after: session.head });
    return { sessionId: session.id, ...modesOf(session) };
  }

  async load(
    { sessionId, cwd }: acp.ResumeSessionRequest,
    editor: acp.AgentContext,
    { replay }: { replay: boolean },
  ): Promise<acp.LoadSessionResponse> {
    const session = await this.#client.api.sessions.get({ sessionId });
    await this.#attach(session, { sessionId, cwd, editor, after: replay ? 0 : session.head });
    return modesOf(session);
  }

  /** A project's sessions are those of its directory, and those that have no directory. */
  async list({ cwd, cursor }: acp.ListSessionsRequest): Promise<acp.ListSessionsResponse> {
    const page = await this.#client.api.sessions.list({ cursor: cursor ?? "" });
    const own = ["", cwd, this.#flags.cwd, cwd && unlessMissing(() => realpathSync(cwd))];
    const sessions = page.sessions
      .filter(({ workspace }) => !cwd || own.includes(workspace?.dir))
      .map(({ id, title, workspace, updatedAtMs }) => ({
        sessionId: id,
        cwd: cwd || workspace?.dir || process.cwd(),
        title: title || undefined,
        updatedAt: new Date(updatedAtMs).toISOString(),
      }));
    return { sessions, nextCursor: page.nextCursor || undefined };
  }

  async setMode({ sessionId, modeId }: acp.SetSessionModeRequest): Promise<acp.SetSessionModeResponse> {
    await this.#client.act(sessionId, { $case: "update", value: { permissions: modeId } });
    return {};
  }

  async prompt({ sessionId, prompt }: acp.PromptRequest): Promise<acp.PromptResponse> {
    const open = this.#open.get(sessionId);
    if (!open) throw acp.RequestError.sessionNotFound(sessionId);
    return { stopReason: await open.prompt(prompt) };
  }

  cancel(sessionId: string): void {
    this.#open.get(sessionId)?.cancel();
  }

  close(sessionId: string): void {
    this.#open.get(sessionId)?.close();
    this.#open.delete(sessionId);
  }

  async #attach(
    session: Session,
    options: { sessionId: string; cwd: string; editor: acp.AgentContext; after: number },
  ): Promise<void> {
    this.close(options.sessionId);
    const open = new OpenSession({ ...options, client: this.#client, capabilities: this.editorCapabilities });
    this.#open.set(options.sessionId, open);
    await open.shown(session.head);
  }
}

export async function serveAcp(flags: SessionFlags): Promise<void> {
  const baton = new Agent(flags);
  const { initialize, session } = acp.methods.agent;
  const stream = acp.ndJsonStream(Writable.toWeb(process.stdout), Readable.toWeb(process.stdin) as ReadableStream);
  const connection = acp
    .agent({ name: "baton" })
    .onRequest(initialize, ({ params }) => {
      baton.editorCapabilities = params.clientCapabilities ?? {};
      const agentInfo = { name: "baton", title: "Baton", version };
      return { protocolVersion: acp.PROTOCOL_VERSION, agentCapabilities: capabilities, agentInfo };
    })
    .onRequest(
      session.new,
      withMessages(({ params, client }) => baton.create(params, client)),
    )
    .onRequest(
      session.load,
      withMessages(({ params, client }) => baton.load(params, client, { replay: true })),
    )
    .onRequest(
      session.resume,
      withMessages(({ params, client }) => baton.load(params, client, { replay: false })),
    )
    .onRequest(
      session.list,
      withMessages(({ params }) => baton.list(params)),
    )
    .onRequest(
      session.setMode,
      withMessages(({ params }) => baton.setMode(params)),
    )
    .onRequest(
      session.prompt,
      withMessages(({ params }) => baton.prompt(params)),
    )
    .onRequest(session.close, ({ params }) => {
      baton.close(params.sessionId);
      return {};
    })
    .onNotification(session.cancel, ({ params }) => baton.cancel(params.sessionId))
    .connect(stream);
  await connection.closed;
  exitAfterOutput();
}
