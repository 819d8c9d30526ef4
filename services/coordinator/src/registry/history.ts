import {
  BatonError,
  type ForkRequest,
  hasCode,
  limits,
  packBySize,
  Receipt,
  type Rewind,
  type RewindPlan,
  type Session,
} from "@baton/protocol";
import { describeRewind, isNoChange } from "@baton/transcript";
import type { Actor } from "../session/access.ts";
import { checkName } from "../session/checks.ts";
import { wasDeleted } from "../session/create.ts";
import type { SessionEdit } from "../session/edit.ts";
import { forkOf, recordFor, turnToFork } from "../session/history/fork.ts";
import {
  basisOf,
  type Course,
  changedMeanwhile,
  courseTo,
  destinationOf,
  requireRewindable,
  rewind,
  type TurnEdge,
  treeAt,
} from "../session/history/rewind.ts";
import { type Point, startOfLog } from "../session/rewinds.ts";
import { type SessionState, viewOf } from "../session/state.ts";
import { addSession } from "../session/transaction.ts";
import { copyLog, findDone, findSeqBefore, finishFork } from "../store/history.ts";
import { derivedId, randomId } from "../store/identity.ts";
import { readReceipts } from "../store/inbox.ts";
import { readDeleted } from "../store/sessions.ts";
import { requireRoom, type Store } from "../store/store.ts";
import type { FileHistory } from "./file-history.ts";
import type { Registry } from "./registry.ts";
import { requireSession, type Transactor } from "./transactor.ts";

interface Parts {
  store: Store;
  registry: Registry;
  transactor: Transactor;
  files: FileHistory;
}

/** As many as a person would read in a chat. `baton rewind` lists them all. */
const filesInMessage = 40;

/** Rewinds and forks. Each reads the log and the files first, and then makes one change. */
export class History {
  readonly #parts: Parts;

  constructor(parts: Parts) {
    this.#parts = parts;
  }

  async planRewind(id: string, request: Rewind): Promise<RewindPlan> {
    return (await this.#plan(id, request)).plan;
  }

  async rewind(id: string, givenKey: string, request: Rewind): Promise<Receipt> {
    const { store, transactor } = this.#parts;
    const key = checkName("A key", givenKey) && derivedId(id, givenKey);
    // A repeated request would otherwise be planned against the session that it has already changed.
    const [stored] = await readReceipts(store.sql, [{ id, key }]);
    if (stored) return Receipt.decode(stored.receipt);
    const { plan, course } = await this.#plan(id, request);
    if (isNoChange(plan)) return Receipt.create({ sessionId: id, message: "That would change nothing." });
    if (!request.confirmed) {
      throw new BatonError("needs_consent", `${describeRewind(plan, filesInMessage)}\nAdd --yes to go ahead.`);
    }
    return transactor.change({
      ids: [id],
      key,
      decide(tx) {
        const edit = requireSession(tx, id);
        const known = tx.receipts.get(key) ?? edit.effects.receipts.find((entry) => entry.key === key)?.receipt;
        if (known) return known;
        const { session } = edit;
        requireRewindable(session, request);
        if (session.log.head !== course.head) throw changedMeanwhile();
        const receipt = { sessionId: id, after: session.log.head, ...rewind(edit, course, tx) };
        if (key) edit.effects.receipts.push({ key, receipt });
        return receipt;
      },
    });
  }

  async fork(sourceId: string, request: ForkRequest, actor: Actor): Promise<Session> {
    const { store, registry, transactor, files } = this.#parts;
    const { id } = await registry.target(actor, request.session && { ...request.session, resumeSessionId: "" });
    const existing = await registry.find(id);
    if (existing) return existing;
    if ((await readDeleted(store.sql, [id])).length > 0) throw wasDeleted(id);
    requireRoom(store);
    const source = await registry.state(sourceId);
    const turn = turnToFork(source, request);
    const last = turn === 0 ? undefined : await findDone(store.sql, sourceId, source.log.head, turn);
    const start = { point: { seq: last?.seq ?? 0, turn }, last };
    // Wrong settings are refused before anything is copied.
    await transactor.change({ ids: [], decide: (tx) => forkOf({ id, actor }, source, start, request.session, tx) });
    const giveFiles = await files.prepareFork(source, { turn, forkId: id, copyDirectory: request.copyDirectory });
    const copy = { sessionId: sourceId, copyId: `copy ${randomId()}`, through: start.point.seq };
    await copyLog(store.sql, copy, (record) => recordFor(id, record));
    const { tx } = await transactor.commit({
      ids: [id, sourceId],
      async decide(tx) {
        if (tx.sessions.has(id)) return;
        const { session } = requireSession(tx, sourceId);
        giveFiles(addSession(tx, forkOf({ id, actor }, session, start, request.session, tx)), tx.nowMs);
        // It comes last, because a refusal doesn't take back what is already written.
        if (await finishFork(tx.sql, copy.copyId, id)) return;
        throw new BatonError("unavailable", "Copying the session took too long. Try again.");
      },
    });
    return viewOf(tx.sessions.get(id) as SessionEdit);
  }

  async #pointAt({ id, log }: SessionState, { turn, edge }: TurnEdge): Promise<Point> {
    const { sql } = this.#parts.store;
    if (turn === 0) return startOfLog;
    if (edge === "before") return { seq: await findSeqBefore(sql, id, log.head, turn), turn: turn - 1 };
    const done = await findDone(sql, id, log.head, turn);
    if (!done) throw new BatonError("not_found", `The log has no end of turn ${turn}.`);
    return { seq: done.seq, turn };
  }

  async #chart(session: SessionState, request: Rewind): Promise<Course> {
    const destination = destinationOf(session, request);
    if ("from" in destination) {
      return courseTo(session, destination.from, `seq:${destination.from.seq}`, { ...destination, undo: true });
    }
    const scope = { conversation: request.scope !== "files", files: request.scope !== "conversation", undo: false };
    return courseTo(session, await this.#pointAt(session, destination), treeAt(destination), scope);
  }

  async #plan(id: string, request: Rewind): Promise<{ plan: RewindPlan; course: Course & { head: number } }> {
    const session = await this.#parts.registry.state(id);
    requireRewindable(session, request);
    const course = await this.#chart(session, request);
    const { steps, files } = await this.#parts.files.compare(session, course.steps).catch((cause: unknown) => {
      if (!hasCode(cause, "not_found", "conflict")) throw cause;
      throw new BatonError("no_history", `${cause.message} --conversation leaves the files as they are.`, { cause });
    });
    const { dir, node } = session.options.workspace;
    const [listed = []] = packBySize(files, ({ path }) => 3 * path.length + 8, 2 * limits.pageBytes);
    const plan = {
      ...course,
      files: listed,
      fileCount: files.length,
      directory: session.files.site === "home" && files.length > 0 ? `${dir} on ${node}` : "",
      hasBackground: session.files.hasBackground,
      basis: basisOf(session),
    };
    return { plan, course: { ...course, steps, head: session.log.head } };
  }
}
