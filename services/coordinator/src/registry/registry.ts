import {
  type Archive,
  BatonError,
  CreateRequest,
  type Explanation,
  hasCode,
  type ImportRequest,
  parseChoice,
  type Receipt,
  type RunRequest,
  type Session,
  Settings,
} from "@baton/protocol";
import type { Random } from "@baton/runtime";
import type { Input } from "@baton/transcript";
import { type Actor, firstUserId, may, noSuchSession, type Right, requireRight } from "../session/access.ts";
import { audit } from "../session/audit.ts";
import { filesChanged } from "../session/checkpoints.ts";
import { checkHashes, checkName } from "../session/checks.ts";
import { createSession, wasDeleted } from "../session/create.ts";
import type { SessionEdit } from "../session/edit.ts";
import { importTurns } from "../session/import.ts";
import type { Arrival } from "../session/inbox/messages.ts";
import { mayChangeRules, perform, rightFor } from "../session/inbox/perform.ts";
import { changeSettings } from "../session/inbox/settings.ts";
import { takeFromHolder } from "../session/placement/assign.ts";
import { explain } from "../session/placement/place.ts";
import { restoreSession, type SnapshotSource } from "../session/restore.ts";
import { mergeSecrets, noSuchSecret } from "../session/secrets.ts";
import { hasItem, holderOf, type SessionState, viewOf } from "../session/state.ts";
import { addSession, copyOf } from "../session/transaction.ts";
import { type Content, scopeOf } from "../storage/content.ts";
import { derivedId } from "../store/identity.ts";
import { listSecrets } from "../store/secrets.ts";
import { idsWithPrefix, readDeleted, readOwner, readSessions } from "../store/sessions.ts";
import { isDiskFull, requireRoom, type Store } from "../store/store.ts";
import { idLength, lockChildren, newId, requireSession, type SqlTransaction, type Transactor } from "./transactor.ts";

/** A session to act on: one that exists, or one to make. */
export interface Target {
  id: string;
  create?: CreateRequest;
}

/** What clients may do with sessions, each as one transaction. */
export class Registry {
  readonly #store: Store;
  readonly #content: Content;
  readonly #transactor: Transactor;
  readonly #random: Random;

  constructor(store: Store, transactor: Transactor, random: Random, content: Content) {
    this.#content = content;
    this.#random = random;
    this.#store = store;
    this.#transactor = transactor;
  }

  /** The session's whole id, if `actor` has that right to it. */
  async authorise(actor: Actor, right: Right, given: string): Promise<string> {
    return (await this.admit(actor, right, given)).id;
  }

  /** Also says whether the right comes from a share, and so can end while the token lasts. */
  async admit(actor: Actor, right: Right, given: string): Promise<{ id: string; isByShare: boolean }> {
    const { sql } = this.#store;
    const id = await this.resolve(given, actor);
    const [row] = await readOwner(sql, { id });
    if (!row) throw (await readDeleted(sql, [id])).length > 0 ? wasDeleted(id) : noSuchSession(id);
    if (may(actor, right, row)) return { id, isByShare: false };
    requireRight(actor, right, await this.state(id));
    return { id, isByShare: true };
  }

  /** Completes the prefix of an id, among the sessions that `actor` may read. A whole id is returned unchecked. */
  async resolve(given: string, actor: Actor): Promise<string> {
    const prefix = given.trim().toLowerCase();
    if (!prefix) throw new BatonError("invalid", "Name a session. `baton session list` shows them all.");
    if (!/^[0-9a-f]+$/.test(prefix) || prefix.length > idLength) throw noSuchSession(given);
    if (prefix.length === idLength) return prefix;
    const [id, ...others] = await idsWithPrefix(this.#store.sql, prefix, 6, actor);
    if (id === undefined) throw noSuchSession(given);
    if (others.length === 0) return id;
    throw new BatonError(
      "invalid",
      `Several sessions begin with ${prefix}: ${[id, ...others].join(", ")}. Type more of the id.`,
    );
  }

  async find(id: string): Promise<Session | undefined> {
    const [loaded] = await readSessions(this.#store.sql, [id]);
    return loaded && viewOf(loaded);
  }

  async state(id: string): Promise<SessionState> {
    const [loaded] = await readSessions(this.#store.sql, [id]);
    if (!loaded) throw noSuchSession(id);
    return loaded.session;
  }

  async get(id: string): Promise<Session> {
    const session = await this.find(id);
    if (!session) throw noSuchSession(id);
    return session;
  }

  /** A new session's id derives from its key, so that a repeated request finds the first one's. */
  async target(actor: Actor, create: CreateRequest = CreateRequest.create(), key = ""): Promise<Target> {
    await this.#requireSecrets(actor, create.settings?.secrets ?? []);
    await this.#requireSecrets(actor, [create.workspace?.repo?.secret ?? ""].filter(Boolean));
    if (create.resumeSessionId) return { id: await this.resolve(create.resumeSessionId, actor), create };
    const cause = checkName("A key", create.key || key);
    return { id: cause ? derivedId("session", cause, ...keyScopeOf(actor)) : newId(this.#random), create };
  }

  async #requireSecrets({ userId }: Actor, asked: readonly string[]): Promise<void> {
    if (asked.length === 0) return;
    const usable = await listSecrets(this.#store.sql, userId);
    const missing = mergeSecrets([], asked).find((name) => !usable.some((secret) => secret.name === name));
    if (missing) throw noSuchSecret(missing);
  }

  async create(target: Target, actor: Actor): Promise<Session> {
    requireRoom(this.#store);
    const { tx } = await this.#transactor.commit({ ids: [target.id], decide: (tx) => open(tx, target, { actor }) });
    return viewOf(tx.sessions.get(target.id) as SessionEdit);
  }

  /** Creates or resumes the session, and queues the prompt, once for each key. */
  async run(request: RunRequest, actor: Actor, more: Partial<Arrival> = {}): ReturnType<Registry["submit"]> {
    const target = await this.target(actor, sessionOf(request), request.key);
    return this.submit(target, request.key, inputOf(request), { actor, traceparent: "", skipsHold: true, ...more });
  }

  /** Throws what `run` would, and changes nothing. Resolves to the session as it would be. */
  async rehearse(request: RunRequest, actor: Actor): Promise<Session> {
    const target = await this.target(actor, sessionOf(request));
    await checkSchema(request.outputSchema);
    return this.#transactor.change({
      ids: [target.id],
      decide(tx) {
        const copy = copyOf(tx);
        const edit = open(copy, target, { actor });
        perform(edit, inputOf(request), copy, { actor, traceparent: "" });
        return viewOf(edit);
      },
    });
  }

  /** Performs `input` once for each key. `edit` is the session as committed. */
  async submit(
    target: Target,
    given: string,
    input: Input,
    arrival: Arrival,
  ): Promise<{ receipt: Receipt; edit: SessionEdit }> {
    const key = checkName("A key", given) && derivedId(target.id, given, ...keyScopeOf(arrival.actor));
    const kind = "action" in input ? input.action.kind : undefined;
    const hashes = kind?.$case === "say" ? kind.value.attachments.flatMap(({ chunks }) => chunks) : [];
    checkHashes(hashes);
    if (kind?.$case === "say") await checkSchema(kind.value.outputSchema);
    // A repeated request must get its receipt, and one for an unknown session must say so, whatever this finds.
    const lacking = await this.#content.require(scopeOf(target.id), hashes, { attach: true }).catch((error) => {
      if (hasCode(error, "invalid")) return error;
      throw error;
    });
    const store = this.#store;
    const { result: receipt, tx } = await this.#transactor.commit({
      ids: [target.id],
      key,
      userId: arrival.actor.userId,
      withHeld: mayChangeRules(input),
      decide(tx) {
        const unsaved = tx.sessions.get(target.id)?.effects.receipts.find((entry) => entry.key === key);
        const known = tx.receipts.get(key) ?? unsaved?.receipt;
        const edit = known ? requireSession(tx, target.id) : open(tx, target, arrival);
        requireRight(arrival.actor, rightFor(input), edit.session);
        if (known) return known;
        if (kind?.$case === "say") requireRoom(store);
        if (lacking) throw lacking;
        const receipt = perform(edit, input, tx, arrival);
        // With the disk full the holder can store nothing, so the turn is ended without it.
        if (hasItem(edit, "stop") && holderOf(edit.session) && isDiskFull(store)) takeFromHolder(edit, tx.nowMs);
        if (key) edit.effects.receipts.push({ key, receipt });
        return receipt;
      },
    });
    return { receipt, edit: tx.sessions.get(target.id) as SessionEdit };
  }

  async import(id: string, request: ImportRequest): Promise<Session> {
    const { tx } = await this.#transactor.commit({
      ids: [id],
      decide: (tx) => importTurns(requireSession(tx, id), request),
    });
    return viewOf(tx.sessions.get(id) as SessionEdit);
  }

  explain(id: string): Promise<Explanation> {
    return this.#transactor.change({ ids: [id], decide: (tx) => explain(requireSession(tx, id).session, tx.fleet) });
  }

  delete(id: string, actor?: Actor): Promise<void> {
    return this.#transactor.change({
      ids: [id],
      async decide(tx) {
        const edit = requireSession(tx, id);
        if (edit.session.parentId !== null) {
          throw new BatonError(
            "conflict",
            `This is a subagent. It is deleted with its parent, ${edit.session.parentId}.`,
          );
        }
        if (actor) audit(edit, actor.userId, "session.delete", `of ${edit.session.access.owner}`);
        for (const member of [edit, ...(await lockChildren(tx, id))]) member.effects.deleted = true;
      },
    });
  }

  filesChanged(id: string, nodeId: string): Promise<void> {
    checkName("A session's id", id);
    return this.#transactor.change({ ids: [id], decide: (tx) => filesChanged(tx, id, nodeId) });
  }

  /** Brings a session back from a snapshot, unless the registry has it or it was deleted. */
  restore(archive: Archive, source: SnapshotSource): Promise<void> {
    const { id } = archive.session;
    return this.#transactor.change({
      ids: [id],
      decide(tx) {
        if (tx.deletedIds.has(id)) throw wasDeleted(id);
        if (!tx.sessions.has(id)) restoreSession(archive, source, tx);
      },
    });
  }
}

function inputOf({ session: _session, key: _key, after: _after, detach: _detach, ...say }: RunRequest): Input {
  return { action: { kind: { $case: "say", value: { ...say, mode: "queue" } } } };
}

/** Each user has idempotency keys of their own. The first user's mean what they meant in release 0.1.0. */
function keyScopeOf({ userId }: Actor): string[] {
  return userId === firstUserId ? [] : [userId];
}

function open(
  tx: SqlTransaction,
  { id, create }: Target,
  { actor, starter }: Pick<Arrival, "actor" | "starter">,
): SessionEdit {
  if (create && !create.resumeSessionId && !tx.sessions.has(id) && !tx.deletedIds.has(id)) {
    return addSession(
      tx,
      createSession(id, create, { actor, starter, config: tx.config, nodes: tx.fleet.nodes, nowMs: tx.nowMs }),
    );
  }
  const edit = requireSession(tx, id);
  const before = edit.session.options.settings;
  requireRight(actor, "stop", edit.session);
  if (!create?.resumeSessionId || !create.settings) return edit;
  changeSettings(edit, create.settings, tx);
  if (JSON.stringify(Settings.toJSON(before)) !== JSON.stringify(Settings.toJSON(edit.session.options.settings)))
    requireRight(actor, "own", edit.session);
  return edit;
}

/** A session that only starts attempts must not wait for a default agent or model that no node has. */
function sessionOf({ session, attempts }: RunRequest): CreateRequest | undefined {
  const [first] = attempts?.agents ?? [];
  if (!first || session?.resumeSessionId || session?.settings?.agent || session?.settings?.model) return session;
  return CreateRequest.create({ ...session, settings: { ...session?.settings, ...parseChoice(first) } });
}

async function checkSchema(schema: string | undefined): Promise<void> {
  if (schema !== undefined) (await import("@baton/agent/output-schema")).compileSchema(schema);
}
