import { type Archive, BatonError, CreateRequest, type Explanation, type Receipt, type Session } from "@baton/protocol";
import type { Input } from "@baton/transcript";
import { derivedId, randomId } from "../auth/identity.ts";
import { checkHashes, checkName } from "../session/checks.ts";
import { createSession, noSuchSession, wasDeleted } from "../session/create.ts";
import { Draft } from "../session/draft.ts";
import type { Arrival } from "../session/inbox/messages.ts";
import { perform } from "../session/inbox/perform.ts";
import { changeSettings } from "../session/inbox/settings.ts";
import { place } from "../session/placement/place.ts";
import { restoreSession, type SnapshotSource } from "../session/restore.ts";
import { addSession } from "../session/scene.ts";
import { viewOf } from "../session/state.ts";
import { idsWithPrefix, readChildren, readSessions } from "../store/sessions.ts";
import type { Store } from "../store/store.ts";
import { requireBlobs, type Transaction, type Transactor } from "./transactor.ts";

const idLength = 20;

export function draftOf(tx: Transaction, id: string): Draft {
  const draft = tx.drafts.get(id);
  if (draft && !draft.deleted) return draft;
  throw draft || tx.deletedIds.has(id) ? wasDeleted(id) : noSuchSession(id);
}

/** A session to act on: one that exists, or one to make. */
export interface Target {
  id: string;
  create?: CreateRequest;
}

/** What clients may do with sessions, each as one transaction. */
export class Registry {
  readonly #store: Store;
  readonly #transactor: Transactor;

  constructor(store: Store, transactor: Transactor) {
    this.#store = store;
    this.#transactor = transactor;
  }

  /** Completes a prefix. A whole id is returned as it is, unchecked. */
  async resolve(given: string): Promise<string> {
    const prefix = given.trim().toLowerCase();
    if (!prefix) throw new BatonError("invalid", "Name a session. `baton session list` shows them all.");
    if (!/^[0-9a-f]+$/.test(prefix) || prefix.length > idLength) throw noSuchSession(given);
    if (prefix.length === idLength) return prefix;
    const [id, ...others] = await idsWithPrefix(this.#store.sql, prefix, 6);
    if (id === undefined) throw noSuchSession(given);
    if (others.length === 0) return id;
    throw new BatonError(
      "invalid",
      `Several sessions begin with ${prefix}: ${[id, ...others].join(", ")}. Type more of the id.`,
    );
  }

  async find(given: string): Promise<Session | undefined> {
    const [loaded] = await readSessions(this.#store.sql, [await this.resolve(given)]);
    return loaded && viewOf(loaded);
  }

  async get(given: string): Promise<Session> {
    const session = await this.find(given);
    if (!session) throw noSuchSession(given);
    return session;
  }

  /** A new session's id derives from its key, so that a repeated request finds the first one's. */
  async target(create: CreateRequest = CreateRequest.create(), key = ""): Promise<Target> {
    if (create.resumeSessionId) return { id: await this.resolve(create.resumeSessionId), create };
    const cause = checkName("A key", create.key || key);
    return { id: cause ? derivedId("session", cause) : randomId(), create };
  }

  async create(target: Target): Promise<Session> {
    return viewOf(await this.#transactor.change({ ids: [target.id], decide: (tx) => open(tx, target) }));
  }

  /** Performs `input` once for each key. The draft is the session as committed. */
  submit(
    target: Target,
    given: string,
    input: Input,
    arrival: Omit<Arrival, "nowMs">,
  ): Promise<{ receipt: Receipt; draft: Draft }> {
    const key = checkName("A key", given) && derivedId(target.id, given);
    const kind = "action" in input ? input.action.kind : undefined;
    const hashes = kind?.$case === "say" ? kind.value.attachments.flatMap(({ chunks }) => chunks) : [];
    checkHashes(hashes);
    return this.#transactor.change({
      ids: [target.id],
      key,
      async decide(tx) {
        const known = tx.receipts.get(key);
        if (known) return { receipt: known, draft: draftOf(tx, target.id) };
        const existed = tx.drafts.has(target.id);
        try {
          const draft = open(tx, target);
          if (hashes.length > 0) await requireBlobs(tx, draft, hashes);
          const receipt = perform(draft, input, tx, { ...arrival, nowMs: tx.nowMs });
          if (key) for (const receipts of [draft.receipts, tx.receipts]) receipts.set(key, receipt);
          return { receipt, draft };
        } catch (error) {
          if (!existed) tx.drafts.delete(target.id);
          throw error;
        }
      },
    });
  }

  explain(id: string): Promise<Explanation> {
    return this.#transactor.change({
      ids: [id],
      decide(tx) {
        const { session } = draftOf(tx, id);
        const nodes = tx.fleet.nodes.map((node) =>
          node.id === session.nodeId ? { ...node, standing: "silent" as const } : node,
        );
        const choice = place(session, { ...tx.fleet, nodes });
        const others = place(
          { ...session, nodeId: "" },
          { ...tx.fleet, nodes: nodes.filter((node) => node.id !== session.nodeId) },
        );
        const reason =
          choice.bound ?? (nodes.length === 1 && session.nodeId ? "no other node has joined" : others.reason);
        return { nodes: choice.nodes.map(({ name }) => name), reason };
      },
    });
  }

  delete(id: string): Promise<void> {
    return this.#transactor.change({
      ids: [id],
      async decide(tx) {
        const draft = draftOf(tx, id);
        if (draft.session.parentId !== null) {
          throw new BatonError(
            "conflict",
            `This is a subagent. It is deleted with its parent, ${draft.session.parentId}.`,
          );
        }
        for (const child of await readChildren(tx.sql, id)) {
          if (!tx.drafts.has(child.session.id)) tx.drafts.set(child.session.id, new Draft(child, false));
        }
        for (const member of tx.drafts.values()) member.deleted ||= member === draft || member.session.parentId === id;
      },
    });
  }

  /** Brings a session back from a snapshot, unless the registry has it or it was deleted. */
  restore(archive: Archive, source: SnapshotSource): Promise<void> {
    const { id } = archive.session;
    return this.#transactor.change({
      ids: [id],
      decide(tx) {
        if (tx.deletedIds.has(id)) throw wasDeleted(id);
        if (!tx.drafts.has(id)) restoreSession(archive, source, tx);
      },
    });
  }
}

function open(tx: Transaction, { id, create }: Target): Draft {
  if (create && !create.resumeSessionId && !tx.drafts.has(id) && !tx.deletedIds.has(id)) {
    return addSession(tx, createSession(id, create, { config: tx.config, nodes: tx.fleet.nodes, nowMs: tx.nowMs }));
  }
  const draft = draftOf(tx, id);
  if (create?.resumeSessionId && create.settings) changeSettings(draft, create.settings, tx);
  return draft;
}
