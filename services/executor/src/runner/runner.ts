import { cancel, failure, Inbox, notice, runErrands, runTurn } from "@baton/agent";
import {
  Append,
  type Assignment,
  BatonError,
  Control,
  hasCode,
  limits,
  ModelError,
  messageOf,
  policyOf,
  Session,
} from "@baton/protocol";
import type { Timer } from "@baton/runtime";
import { SessionSecrets } from "../secrets/session-secrets.ts";
import type { SessionFiles } from "../workspace/session-files.ts";
import { blankCheckpoint, type Extent, type Taken } from "../workspace/workspace.ts";
import type { BackgroundCommands } from "./background.ts";
import type { RunnerContext } from "./context.ts";
import type { LoadedLog } from "./history-cache.ts";
import { hostOf } from "./host.ts";
import { Journal } from "./journal.ts";
import {
  announceLeftBehind,
  type HeldSession,
  logOpening,
  prepareWorkspace,
  type ReadyWorkspace,
  shellNews,
} from "./opening.ts";
import { SessionRepository } from "./repository.ts";
import { rewindInPlace } from "./rewind.ts";

/** Holds one session for one epoch. There is never a second runner for the same epoch. */
export class Runner {
  readonly sessionId: string;
  readonly epoch: number;
  readonly inbox: Inbox;
  /** Never rejects. */
  readonly finished: Promise<void>;
  journal?: Journal;
  /** Whether its last checkpoint failed for a full disk. Undefined if it took none. */
  lackedRoom?: boolean;
  readonly #node: RunnerContext;
  readonly #background: BackgroundCommands;
  readonly #assignment: Assignment;
  readonly #session: Session;
  readonly #lost = new AbortController();
  readonly #secrets: SessionSecrets;
  #control: Control;
  #handOffTimer?: Timer;
  #preparing?: Promise<ReadyWorkspace>;

  /** Waits for `earlier`, this node's previous runner of the session, to finish. */
  constructor(node: RunnerContext, background: BackgroundCommands, assignment: Assignment, earlier?: Promise<void>) {
    this.#node = node;
    this.#background = background;
    this.#assignment = assignment;
    this.#session = assignment.session ?? Session.create();
    this.#control = assignment.control ?? Control.create();
    this.sessionId = this.#session.id;
    this.epoch = assignment.epoch;
    this.inbox = new Inbox(this.#control);
    this.#secrets = new SessionSecrets(node.link, { sessionId: this.sessionId, epoch: this.epoch }, this.#lost.signal);
    this.finished = this.#run(earlier);
  }

  update(control: Control): void {
    if (control.version <= this.#control.version) return;
    // The default deadline counts from the first request to hand off. A deadline that a drain names replaces it.
    const isDefault = control.handOffWithinMs === limits.handOffDeadlineMs;
    if (!control.handOff || !this.#control.handOff || !isDefault) {
      this.#handOffTimer?.cancel();
      if (control.handOff)
        this.#handOffTimer = this.#node.clock.after(control.handOffWithinMs, () => this.inbox.hurry());
    }
    this.#control = control;
    this.inbox.update(control);
    this.#openShells();
  }

  async refreshControl(): Promise<void> {
    const { control } = await this.#node.link.call(
      "claim",
      { sessionId: this.sessionId, epoch: this.epoch },
      this.#lost.signal,
    );
    if (control) this.update(control);
    this.#openShells();
  }

  /** Stops this runner, unless it is waiting for the reply to its final append. */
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
      // The files are about to be rewritten, and a guest's command could lead that out of its workspace.
      if (
        this.#assignment.isGuest &&
        this.#assignment.arrivalEpoch === this.epoch &&
        this.#session.workspace?.kind !== "shared"
      )
        await this.#background.end(this.sessionId);
      await this.#node.confirmLease(this.#lost.signal);
      await this.#loadAndServe();
    } catch (error) {
      await this.#giveUp(error);
    } finally {
      this.#handOffTimer?.cancel();
    }
  }

  /** The files are restored while the log is read. */
  async #loadAndServe(): Promise<void> {
    const node = this.#node;
    const { signal } = this.#lost;
    const files = node.files.open(this.#assignment, { lost: signal, onProgress: (event) => this.journal?.emit(event) });
    const preparing = prepareWorkspace(node, this.#assignment, files, this.#secrets);
    // `#serve` logs a failure to prepare, once there is a log.
    const settled = preparing.catch(() => {});
    let loaded: LoadedLog | undefined;
    try {
      loaded = await node.histories.load(node, this.#assignment, signal);
      await this.#serve(loaded, files, preparing);
      node.histories.keep(this.sessionId, loaded);
    } catch (error) {
      loaded?.snapshot?.release();
      throw error;
    } finally {
      await settled;
      files.close();
    }
  }

  /** Runs the open turn, or else the errands, and gives the session up. */
  async #serve(loaded: LoadedLog, files: SessionFiles, preparing: Promise<ReadyWorkspace>): Promise<void> {
    const node = this.#node;
    const lost = this.#lost.signal;
    const { conversation } = loaded;
    const journal = new Journal({
      node,
      loaded,
      lost,
      assignment: this.#assignment,
      inbox: this.inbox,
      mask: this.#secrets.mask,
      hasBackground: (): boolean => this.#background.runInFilesOf(this.sessionId),
      onFenced: (error): void => void this.#giveUp(error),
      checkpoint: (changed): (() => Promise<Taken>) | undefined => this.#checkpointOf(files, changed),
      beforeDone: (): Promise<void> => files.history.finishTurn(),
      refreshControl: (): Promise<void> => this.refreshControl(),
    });
    this.journal = journal;
    this.#preparing = preparing;
    this.#openShells();
    const parts = { node, assignment: this.#assignment, conversation, journal, files, secrets: this.#secrets };
    const repository = new SessionRepository({ ...parts, background: this.#background }, this.inbox.stopSignal);
    const held = { ...parts, repository };
    try {
      const workspace = await preparing;
      if (await repository.cloneIfNeeded()) await logOpening(held, workspace);
      const control = (): Control => this.#control;
      const refreshInbox = (): Promise<void> => this.refreshControl();
      const host = hostOf(held, { inbox: this.inbox, refreshInbox, toolbox: workspace.toolbox, control, lost });
      const rewind = conversation.turnOpen ? undefined : this.inbox.rewind;
      // Any other errand must wait for the next epoch, which folds the log afresh.
      if (rewind) await rewindInPlace(held, rewind);
      else if (!conversation.turnOpen) await runErrands(host);
      else if ((await runTurn(host)) === "done") return;
      const { handOff } = this.inbox;
      if (handOff) await this.#prepareHandOff(held);
      await journal.release(handOff);
    } catch (error) {
      if (lost.aborted || hasCode(error, "not_held")) throw error;
      await this.#fail(held, error);
    }
  }

  /** A runner that is letting go opens none, since its last append would not say that one runs. The client asks again. */
  #openShells(): void {
    const { journal, inbox } = this;
    const preparing = this.#preparing;
    if (!preparing || !journal || journal.ending || inbox.handOff) return;
    for (const { id, value: address } of inbox.takeShellRequests()) {
      journal.markHandled([id]);
      this.#node.shells.open(this.sessionId, address, async (request, onOutput, closed) => {
        const { toolbox } = await preparing;
        closed.throwIfAborted();
        this.#background.requireUnlocked(this.sessionId);
        return toolbox.startShell(request, policyOf(inbox.settings), onOutput);
      });
    }
  }

  /** Of a fixed workspace, only an outside agent's state is stored. */
  #checkpointOf(files: SessionFiles, extent: Extent | undefined): (() => Promise<Taken>) | undefined {
    const isFixed = this.#control.workspace?.kind === "fixed";
    if (isFixed && !files.tracksAgent()) return undefined;
    return async (): Promise<Taken> => {
      const taken = await files.checkpoint(isFixed ? "agent" : extent);
      this.lackedRoom = taken.lackedRoom ?? false;
      return taken;
    };
  }

  /** Ends the background commands and the agent first, so that the last checkpoint holds all that they wrote. */
  async #prepareHandOff(held: HeldSession): Promise<void> {
    await this.#background.end(this.sessionId);
    const becamePortable = this.#session.workspace?.kind === "fixed" && this.#control.workspace?.kind === "portable";
    if (becamePortable) await announceLeftBehind(held);
    held.journal.appendWithFiles(shellNews(held));
  }

  /** Ends the turn with the cause, or drops the errand. The session takes new prompts. */
  async #fail({ conversation, journal }: HeldSession, error: unknown): Promise<void> {
    const known = error instanceof BatonError || error instanceof ModelError;
    if (!known) this.#node.log.error({ err: error, sessionId: this.sessionId }, "A turn failed");
    const code = error instanceof BatonError ? "workspace" : known ? error.code : "internal";
    const message = `${this.#node.name}: ${messageOf(error)}`;
    journal.append(...cancel(conversation.open.all, "the turn failed"));
    for (const errand of ["compact", "snapshot", "checkpoint", "rewind", "pullRequest"] as const)
      journal.markHandled(this.inbox.takeErrands(errand));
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
    const { link, log, closing } = this.#node;
    log.error({ err: error, sessionId: this.sessionId }, "A session can't go on here");
    await link
      .append(Append.create({ sessionId: this.sessionId, epoch: this.epoch, gaveUp: true }), "state", closing)
      .catch(() => {});
  }
}
