import {
  type Action,
  type Archive,
  type Attachment,
  type Attempt,
  BatonError,
  blobStoreOver,
  type ContentStore,
  type CreateRequest,
  type Event,
  type EventOf,
  type FileEntry,
  type ForkRequest,
  fromWireEvents,
  hasCode,
  type Loose,
  type Receipt,
  type Rewind,
  type RunRequest,
  readBlobs,
  type Session,
  ShellRequest,
  storeAttachment,
} from "@baton/protocol";
import { describeStatusEvent } from "@baton/transcript";

import { backoff } from "./backoff.ts";
import { type FollowOptions, follow } from "./follow.ts";
import { Shell, type ShellOptions } from "./shell.ts";
import { type OpenedStream, openStream } from "./stream.ts";
import { createStubs, type Stubs } from "./stubs.ts";
import type { CallOptions, Transport } from "./transport.ts";

export interface KeyedOptions extends CallOptions {
  /** Repeating a call with the same key has no second effect. By default a new one is made. */
  key?: string;
}

export interface RewindOptions extends KeyedOptions, FollowOptions {
  /** Called with what happens while the rewind waits for a node. */
  onEvent?(event: Event): void;
}

export interface RewindOutcome {
  /** What happened, for a person to read. */
  message: string;
  /** Some files were left as the user had edited them. */
  conflicts: boolean;
}

export interface WatchOptions extends FollowOptions {
  after?: number;
  untilIdle?: boolean;
}

export interface CheckpointOutcome {
  /** A new checkpoint was stored. */
  taken: boolean;
  /** What the coordinator said, such as why none was needed. */
  message: string;
  /** Its `checkpointProblem` and `hasBackground` say whether the stored files may still lack work. */
  session: Session;
}

/** Long enough for a coordinator or its database to restart. */
const retryForMs = 30_000;

/** A Baton cluster. Its methods survive lost connections; `api` has every call, made once. */
export class Client {
  readonly api: Stubs;
  readonly url: string;
  readonly #transport: Transport;

  constructor(transport: Transport) {
    this.#transport = transport;
    this.url = transport.url;
    this.api = createStubs(transport);
  }

  create(request: Loose<typeof CreateRequest> = {}, options: CallOptions = {}): Promise<Session> {
    const key = request.key || crypto.randomUUID();
    return this.#retry(() => this.api.sessions.create({ ...request, key }, options), options);
  }

  /** Runs one turn, in a new session or in `session.resumeSessionId`, and yields its events up to `done`. */
  run(request: Loose<typeof RunRequest>, options: FollowOptions = {}): AsyncGenerator<Event> {
    const key = request.key || crypto.randomUUID();
    return follow(this.#transport, (after) => this.api.sessions.run({ ...request, key, after }, options), 0, options);
  }

  /** Yields the session's state, its log after `after`, and then what happens live. */
  watch(sessionId: string, options: WatchOptions = {}): AsyncGenerator<Event> {
    const { after = 0, untilIdle } = options;
    const open = (seq: number): ReturnType<Stubs["sessions"]["watch"]> =>
      this.api.sessions.watch({ sessionId, after: seq, untilIdle }, options);
    return follow(this.#transport, open, after, options);
  }

  /** Anything that could be typed in the chat, slash commands too. */
  send(sessionId: string, text: string, options: KeyedOptions & { attachments?: Attachment[] } = {}): Promise<Receipt> {
    const { key = crypto.randomUUID(), attachments } = options;
    return this.#retry(() => this.api.sessions.send({ sessionId, text, attachments, key }, options), options);
  }

  /** For example `act(id, { $case: "stop", value: {} })`. */
  act(sessionId: string, kind: Loose<typeof Action>["kind"], options: KeyedOptions = {}): Promise<Receipt> {
    const { key = crypto.randomUUID() } = options;
    return this.#retry(() => this.api.sessions.act({ sessionId, key, action: { kind } }, options), options);
  }

  /**
   * Has the session's node store its files if they may be newer than their checkpoint, and waits for that. During a
   * turn it is done at the end of the current reply or call. It never waits for a node that is away.
   */
  async checkpoint(sessionId: string, options: CallOptions = {}): Promise<CheckpointOutcome> {
    const { itemId, after, message } = await this.act(sessionId, { $case: "checkpoint", value: {} }, options);
    const get = (): Promise<Session> => this.#retry(() => this.api.sessions.get({ sessionId }, options), options);
    if (!itemId) return { taken: false, message, session: await get() };
    let [taken, seq] = [false, after];
    let session: Session | undefined;
    for await (const event of this.watch(sessionId, { ...options, after })) {
      if (event.type === "checkpoint") taken = !event.problem;
      seq = Math.max(seq, event.seq);
      // A stream may open with a state from before the request, so the registry has the last word.
      if (event.type === "session_updated" && !event.session?.checkpointing) session = await get();
      if (session && !session.checkpointing && seq >= session.head) break;
    }
    return { taken, message, session: session ?? (await get()) };
  }

  /** Resolves once the rewind is done, which in a user's own directory waits for its node. It doesn't ask first. */
  async rewind(
    sessionId: string,
    request: Loose<typeof Rewind> = {},
    options: RewindOptions = {},
  ): Promise<RewindOutcome> {
    const value = { ...request, confirmed: true };
    const { itemId, after, message } = await this.act(sessionId, { $case: "rewind", value }, options);
    if (!itemId) return { message, conflicts: false };
    const notices: EventOf<"notice">[] = [];
    const text = (): string[] => notices.map((notice) => notice.message);
    let [seq, head] = [after, Number.POSITIVE_INFINITY];
    for await (const event of this.watch(sessionId, { ...options, after })) {
      options.onEvent?.(event);
      if (event.type === "notice") notices.push(event);
      if (event.type === "rewound") {
        const conflicts = notices.some(({ code }) => code === "rewind_conflicts");
        return { message: [...text(), describeStatusEvent(event)].join("\n"), conflicts };
      }
      seq = Math.max(seq, event.seq);
      // A stream may open with a state from before the request, so the registry has the last word.
      if (event.type === "session_updated" && !event.session?.rewinding) {
        const session = await this.#retry(() => this.api.sessions.get({ sessionId }, options), options);
        if (!session.rewinding) head = session.head;
      }
      if (seq >= head) break;
    }
    throw new BatonError("conflict", ["The session was not rewound.", ...text()].join(" "));
  }

  /** Pushes the session's work, and opens or updates its pull request. Resolves to undefined if no file has changed. */
  async pullRequest(
    sessionId: string,
    options: RewindOptions & { secret?: string } = {},
  ): Promise<EventOf<"pushed"> | undefined> {
    const { after } = await this.act(sessionId, { $case: "pullRequest", value: { secret: options.secret } }, options);
    const problems: string[] = [];
    let [seq, head] = [after, Number.POSITIVE_INFINITY];
    for await (const event of this.watch(sessionId, { ...options, after })) {
      options.onEvent?.(event);
      // A push that left work out is followed by a notice that says so.
      if (event.type === "pushed" && event.leftOut.length === 0) return event;
      if (event.type === "notice" && event.code === "no_changes") return undefined;
      if (event.type === "notice" && event.code === "pull_request") throw new BatonError("conflict", event.message);
      if (event.type === "notice") problems.push(event.message);
      seq = Math.max(seq, event.seq);
      // A stream may open with a state from before the request, so the registry has the last word.
      if (event.type === "session_updated" && event.session?.state === "idle") {
        const session = await this.#retry(() => this.api.sessions.get({ sessionId }, options), options);
        if (session.state === "idle") head = session.head;
      }
      if (seq >= head) break;
    }
    throw new BatonError("conflict", ["Nothing was pushed.", ...problems].join(" "));
  }

  /** The session's last attempts, each with its own session. Those that were deleted are left out. */
  async attempts({ attempts }: Session): Promise<(Attempt & { session: Session })[]> {
    const found = attempts.map(async (attempt) => {
      const session = await this.api.sessions.get({ sessionId: attempt.sessionId }).catch((error) => {
        if (!hasCode(error, "not_found")) throw error;
      });
      return session ? [{ ...attempt, session }] : [];
    });
    return (await Promise.all(found)).flat();
  }

  fork(request: Loose<typeof ForkRequest>, options: CallOptions = {}): Promise<Session> {
    const session = { ...request.session, key: request.session?.key || crypto.randomUUID() };
    return this.#retry(() => this.api.sessions.fork({ ...request, session }, options), options);
  }

  /**
   * Opens a shell in the session's workspace, on its node. An idle session is placed for it. Aborting `signal` ends the
   * shell and all that it started.
   */
  async shell(sessionId: string, options: ShellOptions = {}): Promise<Shell> {
    const target = { $case: "shell", value: ShellRequest.create(options) } as const;
    const opened = await openStream(this.#transport, { sessionId, target, checkOnly: false }, options);
    return new Shell(opened, options.terminal !== undefined);
  }

  /** One connection to a port on the session's node. `forward` makes a local port of these. */
  openPort(
    sessionId: string,
    port: number,
    options: CallOptions & { checkOnly?: boolean } = {},
  ): Promise<OpenedStream> {
    const { checkOnly = false } = options;
    return openStream(this.#transport, { sessionId, target: { $case: "port", value: port }, checkOnly }, options);
  }

  /** Uploads a file for a later message of this session. */
  attach(sessionId: string, file: { name: string; mediaType: string; bytes: Uint8Array }): Promise<Attachment> {
    return storeAttachment(this.blobs(sessionId), file);
  }

  blobs(sessionId: string): ContentStore {
    return blobStoreOver(sessionId, (path, body) => this.#retry(() => this.#transport.post(path, body), {}));
  }

  /** One of the session's stored trees, by path. Empty if there is none. */
  async tree(sessionId: string, tree: string): Promise<Map<string, FileEntry>> {
    const entries = new Map<string, FileEntry>();
    for await (const page of this.api.files.readTree({ sessionId, tree })) {
      for (const entry of page.entries) entries.set(entry.path, entry);
    }
    return entries;
  }

  /** The entry at `path` in a stored tree, or if that is a directory the entries directly in it. */
  listFiles(sessionId: string, path = "", tree = "current", options: CallOptions = {}): Promise<FileEntry[]> {
    return this.#retry(async () => {
      const pages: FileEntry[][] = [];
      for await (const page of this.api.files.readTree({ sessionId, tree, path }, options)) pages.push(page.entries);
      return pages.flat();
    }, options);
  }

  /** The content of an entry that `listFiles` or `tree` gave, a part at a time. */
  readFile(sessionId: string, { chunks }: FileEntry): AsyncIterable<Uint8Array> {
    return readBlobs(this.blobs(sessionId), chunks);
  }

  /** The session and its whole log. */
  async archive(sessionId: string): Promise<Archive> {
    const session = await this.api.sessions.get({ sessionId });
    const records: Event[] = [];
    for (let after = 0; after < session.head; ) {
      const page = await this.api.sessions.read({ sessionId: session.id, after });
      for (const record of fromWireEvents(page.events)) if (record.seq <= session.head) records.push(record);
      after = page.events.at(-1)?.seq ?? session.head;
    }
    return { session, records };
  }

  close(): void {
    this.#transport.close();
  }

  async #retry<T>(call: () => Promise<T>, { signal }: CallOptions): Promise<T> {
    const deadline = Date.now() + retryForMs;
    for (let failures = 0; ; failures++) {
      try {
        return await call();
      } catch (error) {
        if (!hasCode(error, "unavailable") || !this.#transport.hasConnected || Date.now() > deadline) throw error;
        await backoff(failures, signal);
      }
    }
  }
}
