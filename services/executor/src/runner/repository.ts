import { type Conversation, notice } from "@baton/agent";
import { type Assignment, type EventBody, messageOf, type PullRequest, type Repository } from "@baton/protocol";
import type { Published, RepositoryUse } from "../repository/repositories.ts";
import type { SessionSecrets } from "../secrets/session-secrets.ts";
import type { BackgroundCommands } from "./background.ts";
import type { RunnerContext } from "./context.ts";
import type { Journal } from "./journal.ts";

interface Parts {
  files: { root: string };
  secrets: SessionSecrets;
  node: RunnerContext;
  assignment: Assignment;
  conversation: Conversation;
  journal: Journal;
  background: BackgroundCommands;
}

const beingPushed = "The session's work is being pushed. Open a shell when that has ended.";

function describeLeftOut(paths: readonly string[], sessionId: string): string {
  const cause = `The work in ${paths.join(", ")} was not pushed: a branch can't hold the files of another repository.`;
  const advice = "Commit and push a submodule's changes to its own remote, or remove a nested repository's .git";
  return `${cause} ${advice}. Then run \`baton pr ${sessionId}\`.`;
}

/** The repository that a held session began from, if it has one. */
export class SessionRepository {
  /** This holder made the clone. */
  isFresh = false;
  readonly #parts: Parts;
  readonly #signal: AbortSignal;
  #repo?: Repository;
  #pushed?: PullRequest;

  constructor(parts: Parts, signal: AbortSignal) {
    this.#signal = signal;
    this.#parts = parts;
    this.#repo = parts.assignment.session?.workspace?.repo;
    this.#pushed = parts.assignment.session?.pullRequest;
  }

  /** False if the signal cut the clone short. A clone counts only once it is logged, together with its checkpoint. */
  async cloneIfNeeded(): Promise<boolean> {
    const { node, conversation, journal } = this.#parts;
    if (!this.#repo || this.#repo.commit || !conversation.turnOpen) return true;
    const cloned = await node.repositories.clone(this.#use(this.#repo)).catch((error) => {
      if (!this.#signal.aborted) throw error;
    });
    if (!cloned) return false;
    const { commit, base, problem } = cloned;
    this.#repo = { ...this.#repo, commit, base };
    this.isFresh = true;
    const records: EventBody[] = [{ type: "cloned", ...this.#repo }];
    if (problem) records.push(notice("submodules", `The repository's submodules are missing: ${problem}`));
    journal.appendWithFiles(records, "opening");
    return true;
  }

  /** See `Host.publish`. Doing it again, as after a failover, changes nothing more. */
  async publish(check: string | undefined): Promise<string | undefined> {
    const { node, assignment, conversation, journal, secrets, background } = this.#parts;
    const { id: sessionId = "", title = "" } = assignment.session ?? {};
    const { task, prompt, answer: summary, verdict: last, passed } = conversation.outcome;
    // A pass says nothing of work that came after it.
    const verdict = last?.passed && !passed ? undefined : last;
    if (!this.#repo) return "The session has no repository.";
    // The agent's words are masked in the log, and the user's own are not.
    const hide = (text: string): string => secrets.mask.apply(text);
    const work = {
      sessionId,
      summary,
      verdict,
      check: check && hide(check),
      title: hide(title || "Changes"),
      task: hide(task),
      request: hide(prompt?.text ?? task),
      last: this.#pushed,
    };
    const use = this.#use(this.#repo);
    const push = (): Promise<Published> => node.repositories.publish(use, work);
    try {
      // Git reads the workspace unconfined, and a guest's command could lead it elsewhere meanwhile.
      const { pushed, leftOut } = await (assignment.isGuest
        ? background.whileLocked(sessionId, beingPushed, push)
        : push());
      this.#pushed = pushed ?? this.#pushed;
      if (pushed) journal.append({ type: "pushed", ...pushed });
      if (leftOut.length > 0) return describeLeftOut(leftOut, sessionId);
      if (!pushed) journal.append(notice("no_changes", "No file has changed, so nothing was pushed."));
      return undefined;
    } catch (error) {
      return `${node.name}: ${messageOf(error)}\nThe work is kept, and \`baton pr ${sessionId}\` tries again.`;
    }
  }

  #use(repo: Repository): RepositoryUse {
    const {
      assignment: { session, isGuest = false },
      files,
      secrets,
    } = this.#parts;
    return { repo, secrets, isGuest, root: files.root, signal: this.#signal, owner: session?.owner ?? "" };
  }
}
