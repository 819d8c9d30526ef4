import { hasCode, limits, type Session, sightOf } from "@baton/protocol";
import delay from "delay";
import type { Context } from "./context.ts";
import type { PairedChat } from "./paired-chat.ts";
import type { Message } from "./prompts.ts";
import { lastReply, nameOf, shortId } from "./sessions.ts";
import { splitMessage } from "./split.ts";

const sweepMs = 1000;
const excerptChars = 1000;
/** When more turns than this end together, one message lists some of them. */
const digest = { over: 3, listed: 10 };

const verbs = { completed: "finished", failed: "failed" } as const;

function headline(session: Session): string {
  return `${nameOf(session)} ${verbs[session.lastDone as keyof typeof verbs] ?? "was cut short"}.`;
}

/** Tells a user's chats of those of their sessions that nobody is watching. A chat that follows a session is watching it. */
export class Notices {
  readonly #context: Context;
  readonly #pairedChats: ReadonlyMap<string, PairedChat>;
  /** Sessions that need input. Watched ones stay in the list, since the watcher may leave. */
  readonly #asking = new Map<string, Session>();
  /** Sessions whose turn has ended, until it is known whether anyone saw that. */
  readonly #ended = new Map<string, Session>();
  #noticedAtMs: number;

  constructor(context: Context, pairedChats: ReadonlyMap<string, PairedChat>, noticedAtMs: number) {
    this.#context = context;
    this.#pairedChats = pairedChats;
    this.#noticedAtMs = noticedAtMs;
  }

  async run(): Promise<void> {
    await Promise.all([this.#context.lease.persist(() => this.#listen()), this.#sweepOften()]);
  }

  async #listen(): Promise<void> {
    const { client, lease } = this.#context;
    let listed = false;
    for await (const { sessions, deletedIds } of client.api.sessions.watchList({}, { signal: lease.signal })) {
      if (!listed) await this.#catchUp();
      listed = true;
      for (const session of sessions) this.#note(session);
      for (const id of deletedIds) this.#forget(id);
    }
  }

  /** Finds what happened while nothing was listening. Whatever began to wait or ended since is among the newest. */
  async #catchUp(): Promise<void> {
    const prompted = [...this.#pairedChats.values()].flatMap(({ chat }) => chat.prompts.map((one) => one.sessionId));
    const { sessions } = this.#context.client.api;
    const page = await sessions.list({ limit: limits.maxListPage });
    for (const session of page.sessions) this.#note(session);
    const listed = new Set(page.sessions.map(({ id }) => id));
    for (const sessionId of new Set([...prompted, ...this.#asking.keys()])) {
      if (listed.has(sessionId)) continue;
      await sessions.get({ sessionId }).then(
        (session) => this.#note(session),
        (error) => (hasCode(error, "not_found") ? this.#forget(sessionId) : Promise.reject(error)),
      );
    }
  }

  #note(session: Session): void {
    const { id, state, lastDone, updatedAtMs, owner } = session;
    if (owner !== this.#context.user) {
      this.#settle(session);
      return;
    }
    // A new title, a move or a compaction leaves the time as it is.
    const isNews = this.#ended.has(id) || updatedAtMs > this.#noticedAtMs;
    // Whoever stopped a turn knows that it has ended.
    if (state === "idle" && isNews && lastDone && lastDone !== "stopped") this.#ended.set(id, session);
    else this.#ended.delete(id);
    if (session.pending.length > 0) this.#asking.set(id, session);
    else this.#asking.delete(id);
    this.#settle(session);
  }

  #forget(id: string): void {
    this.#asking.delete(id);
    this.#ended.delete(id);
    this.#settle({ id, pending: [] });
  }

  #settle(session: Pick<Session, "id" | "pending">): void {
    for (const paired of this.#pairedChats.values()) {
      // The chat's own watch may be ahead of this one.
      if (paired.chat.sessionId === session.id) continue;
      if (paired.settlePrompts(session)) void paired.outbox.post([]);
    }
  }

  async #sweepOften(): Promise<never> {
    const { lease } = this.#context;
    for (;;) {
      await delay(sweepMs, { signal: lease.signal });
      await lease.persist(() => this.#sweep());
    }
  }

  #listeners(): PairedChat[] {
    return [...this.#pairedChats.values()].filter(({ chat, outbox }) => !chat.muted && !outbox.isFull);
  }

  async #sweep(): Promise<void> {
    const { client, lease } = this.#context;
    const takes = (paired: PairedChat, session: Session): boolean =>
      paired.chat.prompts.length < limits.maxChatPrompts && paired.unshownCalls(session).length > 0;
    const listeners = this.#listeners();
    const asking = [...this.#asking.values()].filter((session) => listeners.some((one) => takes(one, session)));
    const candidates = [...this.#ended.values(), ...asking].slice(0, limits.maxListPage);
    if (candidates.length === 0) return;

    const sessionIds = candidates.map(({ id }) => id);
    const audience = await client.api.sessions.getAudience({ sessionIds }, { signal: lease.signal });
    const followed = [...this.#pairedChats.values()].map(({ chat }) => chat.sessionId);
    const watched = new Set([...audience.watchedIds, ...followed]);
    const sight = ({ id, head }: Session): string => (followed.includes(id) ? "seen" : sightOf(audience, id, head));
    const ended = candidates.filter(
      (session) => this.#ended.get(session.id) === session && sight(session) !== "unknown",
    );
    const endings = await this.#describe(ended.filter((session) => sight(session) === "unseen"));

    for (const { id, updatedAtMs } of ended) {
      if (this.#ended.get(id)?.updatedAtMs === updatedAtMs) this.#ended.delete(id);
      this.#noticedAtMs = Math.max(this.#noticedAtMs, updatedAtMs);
    }
    const change = { noticedAtMs: this.#noticedAtMs };
    const unwatched = sessionIds.flatMap((id) => (watched.has(id) ? [] : (this.#asking.get(id) ?? [])));
    const posts = this.#listeners().flatMap((paired) => {
      const prompts = unwatched.flatMap((session) =>
        takes(paired, session) ? paired.openPrompts(session, `${nameOf(session)} needs you.`) : [],
      );
      return endings.length + prompts.length > 0 ? paired.outbox.post([...endings, ...prompts], change) : [];
    });
    await Promise.all(posts.length === 0 && ended.length > 0 ? [lease.commit(change)] : posts);
  }

  async #describe(ended: Session[]): Promise<Message[]> {
    if (ended.length > digest.over) {
      const more = ended.length > digest.listed ? [`And ${ended.length - digest.listed} more.`] : [];
      return [{ text: [...ended.slice(0, digest.listed).map(headline), ...more].join("\n"), repeatable: true }];
    }
    const describe = async (session: Session): Promise<Message> => {
      const words = await lastReply(this.#context.client, session).catch(() => "");
      const [excerpt, more] = splitMessage(words, excerptChars);
      const lines = [headline(session), excerpt, more && "…", `/attach ${shortId(session)} follows it.`];
      return { text: lines.filter(Boolean).join("\n\n"), markdown: true, repeatable: true };
    };
    return Promise.all(ended.map(describe));
  }
}
