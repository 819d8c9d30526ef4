import type { Config } from "@baton/config";
import type { UserMessage } from "@baton/protocol";
import type { Spending } from "./budgets.ts";
import { SessionEdit } from "./edit.ts";
import type { Fleet } from "./fleet.ts";
import type { Loaded, SessionState } from "./state.ts";

/** A waiting session's place in its line. */
export interface InLine {
  id: string;
  line: string;
  waitingSinceMs: number;
  owner: string;
  wantedNodes: string | null;
}

/** A rule that a user approved `always`, in one project or, if that is empty, in all of theirs. */
export interface AlwaysRule {
  rule: string;
  userId: string;
  project: string;
}

/**
 * All that a decision can see and change. A decision is given a copy (see `copyOf`). It edits the copy and returns, or
 * refuses by throwing a `BatonError`, and then the copy is dropped.
 */
export interface Transaction {
  readonly nowMs: number;
  readonly config: Config;
  /** A new id, for a session or an inbox item. */
  newId(): string;
  /** What to tell a user whose model nobody can call, or who has none. */
  adviseOnModel(model?: string): string;
  /** The trace context of the turn that a prompt opens. Absent unless this coordinator sends traces. */
  spanOfTurn?(sessionId: string, prompt: UserMessage): string;
  /** The first of each line, among the sessions that are not in this transaction. */
  readonly lineFronts: readonly InLine[];
  /** For each user, a number that rises whenever one of their sessions is given a slot. */
  servedAt: Map<string, number>;
  /** Today's, if the config sets a budget. */
  readonly spending?: readonly Spending[];
  fleet: Fleet;
  /** Those of the sessions' owners. `rules.ts` reads and changes them. */
  rules: readonly AlwaysRule[];
  readonly sessions: Sessions;
}

/** The sessions that a transaction has locked. A copy is lazy: it copies each session when that is first asked for. */
export class Sessions {
  readonly #edits: Map<string, SessionEdit>;
  readonly #ownIds = new Set<string>();

  private constructor(edits: Iterable<[id: string, edit: SessionEdit]>) {
    this.#edits = new Map(edits);
  }

  static of(stored: readonly Loaded[]): Sessions {
    return new Sessions(stored.map((loaded) => [loaded.session.id, SessionEdit.of(loaded)]));
  }

  has(id: string): boolean {
    return this.#edits.has(id);
  }

  get(id: string): SessionEdit | undefined {
    const edit = this.#edits.get(id);
    return !edit || this.#ownIds.has(id) ? edit : this.add(edit.copy());
  }

  add(edit: SessionEdit): SessionEdit {
    this.#edits.set(edit.session.id, edit);
    this.#ownIds.add(edit.session.id);
    return edit;
  }

  all(): SessionEdit[] {
    return [...this.#edits.keys()].map((id) => this.get(id) as SessionEdit);
  }

  copy(): Sessions {
    return new Sessions(this.#edits);
  }
}

/** Nothing that is done to the copy reaches `tx`. */
export function copyOf<Tx extends Transaction>(tx: Tx, nowMs: number = tx.nowMs): Tx {
  return { ...tx, nowMs, sessions: tx.sessions.copy() };
}

export function addSession(tx: Transaction, session: SessionState): SessionEdit {
  return tx.sessions.add(SessionEdit.ofNew(session));
}

export function parentOf({ session }: SessionEdit, tx: Transaction): SessionEdit | undefined {
  return session.parentId === null ? undefined : tx.sessions.get(session.parentId);
}

/** The session under whose id the workspace's files are stored. */
export function workspaceOwner(edit: SessionEdit, tx: Transaction): SessionEdit {
  return (edit.session.options.workspace.kind === "shared" && parentOf(edit, tx)) || edit;
}
