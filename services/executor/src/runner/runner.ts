import { cancel, failure, type Host, Inbox, runErrands, runTurn } from "@baton/agent";
import {
  Append,
  type Assignment,
  type Attachment,
  BatonError,
  type BlobStore,
  blobStoreOver,
  Control,
  hasCode,
  limits,
  loadAttachment,
  type Model,
  ModelError,
  messageOf,
  Session,
  storeAttachment,
} from "@baton/protocol";
import type { Tree } from "@baton/workspace";
import { persist } from "../link/link.ts";
import type { Node } from "../node/node.ts";
import type { Storage, Workspace } from "../workspace/workspace.ts";
import { showAttachments } from "./attachments.ts";
import { Journal } from "./journal.ts";
import { blankCheckpoint, type Taken } from "./log-writer.ts";
import type { Memory } from "./memory.ts";
import { modelFor } from "./models.ts";
import { announceLeftBehind, notice, prepareSite, type Site, settleIn } from "./settle-in.ts";

/** A longer timer fires at once. */
const maxTimerMs = 2 ** 31 - 1;

/** Holds one session for one epoch. There is never a second runner for the same epoch. */
export class Runner {
  readonly sessionId: string;
  readonly epoch: number;
  readonly inbox: Inbox;
  /** Never rejects. */
  readonly finished: Promise<void>;
  journal?: Journal;
  readonly #node: Node;
  readonly #assignment: Assignment;
  readonly #session: Session;
  readonly #lost = new AbortController();
  #control: Control;
  #model?: Model;
  #handOffTimer?: NodeJS.Timeout;

  /** It starts once `earlier`, the runner of the session's last epoch here, has finished. */
  constructor(node: Node, assignment: Assignment, earlier?: Promise<void>) {
    this.#node = node;
    this.#assignment = assignment;
    this.#session = assignment.session ?? Session.create();
    this.#control = assignment.control ?? Control.create();
    this.sessionId = this.#session.id;
    this.epoch = assignment.epoch;
    this.inbox = new Inbox(this.#control);
    this.finished = this.#run(earlier);
  }

  update(control: Control): void {
    if (control.version <= this.#control.version) return;
    if (control.settings?.model !== this.#control.settings?.model) this.#model = undefined;
    // The default deadline runs from the first request. A drain's own is a point in time, and may be set again.
    const isDefault = control.handOffWithinMs === limits.handOffDeadlineMs;
    if (!control.handOff || !this.#control.handOff || !isDefault) {
      clearTimeout(this.#handOffTimer);
      const withinMs = Math.min(control.handOffWithinMs, maxTimerMs);
      if (control.handOff) this.#handOffTimer = setTimeout(() => this.inbox.hurry(), withinMs).unref();
    }
    this.#control = control;
    this.inbox.update(control);
  }

  async refreshControl(): Promise<void> {
    const { control } = await this.#node.link.call(
      "claim",
      { sessionId: this.sessionId, epoch: this.epoch },
      this.#lost.signal,
    );
    if (control) this.update(control);
  }

  /** Its epoch has passed. If that is because its own last append was stored, the answer to that is on its way. */
  supersede(): void {
    if (!this.journal?.ending) this.abandon();
  }

  /** Ends the model request and the running command, and writes nothing more. */
  abandon(cause?: unknown): void {
    this.#lost.abort(new BatonError("not_held", "This node no longer holds the session.", { cause }));
    this.inbox.hurry();
  }

  async #run(earlier?: Promise<void>): Promise<void> {
    try {
      await earlier;
      await this.#node.confirmLease(this.#lost.signal);
      await this.#stay();
    } catch (error) {
      await this.#giveUp(error);
    } finally {
      clearTimeout(this.#handOffTimer);
    }
  }

  /** The files are restored while the log is read. */
  async #stay(): Promise<void> {
    const node = this.#node;
    const { signal } = this.#lost;
    const { parentId, workspace: { kind } = {} } = this.#session;
    const ownerId = kind === "shared" ? parentId : this.sessionId;
    const { workspace, close } = node.workspaces.open(ownerId, this.#assignment);
    const storage = this.#storageOf(ownerId);
    const site = prepareSite(node, this.#assignment, workspace, storage);
    // Its failure is logged by `#hold`, once there is a log.
    const settled = site.catch(() => {});
    try {
      const memory = await node.memories.load(node.link, this.#assignment, !!node.snapshots && !parentId, signal);
      await this.#hold(memory, workspace, storage, site);
      node.memories.keep(this.sessionId, memory);
    } finally {
      await settled;
      if (signal.aborted) workspace.distrust();
      close();
    }
  }

  async #hold(memory: Memory, workspace: Workspace, storage: Storage, preparing: Promise<Site>): Promise<void> {
    const node = this.#node;
    const journal = new Journal({
      node,
      memory,
      assignment: this.#assignment,
      lost: this.#lost.signal,
      onFenced: (error): void => void this.#giveUp(error),
      checkpoint: (changed): (() => Promise<Taken>) | undefined =>
        this.#control.workspace?.kind === "fixed"
          ? undefined
          : (): Promise<Taken> => workspace.checkpoint(storage, changed),
      refreshControl: (): Promise<void> => this.refreshControl(),
    });
    this.journal = journal;
    try {
      const { conversation } = memory;
      const site = await preparing;
      await settleIn({ node, assignment: this.#assignment, conversation, journal, workspace }, site);
      const host = this.#hostOf(memory, journal, workspace, site.toolbox);
      if (!conversation.turnOpen) await runErrands(host);
      else if ((await runTurn(host)) === "done") return;
      const { handOff } = this.inbox;
      if (handOff) {
        await node.tools.endBackground(this.sessionId);
        const becamePortable =
          this.#session.workspace?.kind === "fixed" && this.#control.workspace?.kind === "portable";
        if (becamePortable) await announceLeftBehind({ node, journal, workspace });
        journal.appendWithFiles([]);
      }
      await journal.release(handOff);
    } catch (error) {
      if (this.#lost.signal.aborted || hasCode(error, "not_held")) throw error;
      await this.#fail(memory, journal, error);
    }
  }

  /** Ends the turn with the cause, or drops the errand. The session takes new prompts. */
  async #fail({ conversation }: Memory, journal: Journal, error: unknown): Promise<void> {
    const known = error instanceof BatonError || error instanceof ModelError;
    if (!known) this.#node.log.error({ err: error, sessionId: this.sessionId }, "A turn failed");
    const code = error instanceof BatonError ? "workspace" : known ? error.code : "internal";
    const message = `${this.#node.name}: ${messageOf(error)}`;
    journal.append(...cancel(conversation.open.all, "the turn failed"));
    journal.markHandled([...this.inbox.takeErrands("compact"), ...this.inbox.takeErrands("snapshot")]);
    if (conversation.turnOpen) {
      await journal.finish(...failure(code, message));
      return;
    }
    // A failed checkpoint keeps the files where they are, and so calls off the move.
    journal.append(this.inbox.handOff ? { ...blankCheckpoint, problem: message } : notice(code, message));
    await journal.release();
  }

  /** Has the coordinator recover the session from its log, under a new epoch. */
  async #giveUp(error: unknown): Promise<void> {
    const wasLost = this.#lost.signal.aborted || hasCode(error, "not_held");
    this.abandon(error);
    if (wasLost) return;
    const { appends, log, closing } = this.#node;
    log.error({ err: error, sessionId: this.sessionId }, "A session can't go on here");
    await appends
      .send(Append.create({ sessionId: this.sessionId, epoch: this.epoch, gaveUp: true }), false, closing)
      .catch(() => {});
  }

  #blobsOf(sessionId: string): BlobStore {
    return blobStoreOver(sessionId, (path, body) =>
      persist(() => this.#node.link.http.post(path, body), this.#lost.signal),
    );
  }

  #storageOf(sessionId: string): Storage {
    const lost = this.#lost.signal;
    return {
      lost,
      blobs: this.#blobsOf(sessionId),
      onProgress: (activity, doneBytes, totalBytes): void => {
        if (totalBytes > limits.blobBytes) this.journal?.emit({ type: "progress", activity, doneBytes, totalBytes });
      },
      readTree: async (tree): Promise<Tree> => {
        const { entries } = await this.#node.link.call("readTree", { sessionId, tree }, lost);
        return new Map(entries.map((entry) => [entry.path, entry]));
      },
    };
  }

  #hostOf({ conversation }: Memory, journal: Journal, workspace: Workspace, toolbox: Host["toolbox"]): Host {
    const node = this.#node;
    const blobs = this.#blobsOf(this.sessionId);
    return {
      conversation,
      toolbox,
      sessionId: this.sessionId,
      inbox: this.inbox,
      log: journal,
      isSubagent: this.#session.parentId !== "",
      model: (): Model => (this.#model ??= modelFor(this.#control, node)),
      emit: (event): void => journal.emit(event),
      isCutOff: (): boolean => node.isCutOff(),
      confirmLease: (): Promise<void> => node.confirmLease(this.#lost.signal),
      loadImage: (image): Promise<Uint8Array> => loadAttachment(blobs, image),
      storeImage: (image): Promise<Attachment> => storeAttachment(blobs, image),
      showAttachments: async (attachments): Promise<string> => {
        const { text, wrote } = await showAttachments(attachments, blobs, workspace.root);
        if (wrote) journal.appendWithFiles([]);
        return text;
      },
      saveSnapshot: async (): Promise<void> => {
        await journal.commit();
        const outcome = await journal.saveSnapshot().then(
          (path) => (path ? `Saved a snapshot: ${path}` : `${node.name} is not a local node, and keeps no snapshots.`),
          (error) => `The snapshot could not be saved: ${messageOf(error)}`,
        );
        journal.append(notice("snapshot", outcome));
      },
    };
  }
}
