// What a request may ask of unattended work: a repository, a check and a pull request.
import { limits, parseGitUrl, type Repository, type Settings } from "@baton/protocol";
import { checkName, checkWhole, invalid } from "./checks.ts";
import type { Options } from "./state.ts";

/** What git-check-ref-format(1) refuses, and a start that git would read as an option. */
const badRef = /^[-/+]|[\s~^:?*[\\]|\.\.|@\{|\/\/|(^|\/)\.|\.lock(\/|$)|[/.]$/;

/** No two sessions push to the same branch. */
export function withBranchOf(sessionId: string, repo: Repository | undefined): Repository | undefined {
  return repo && { ...repo, branch: `baton/${sessionId.slice(0, 12)}` };
}

/** The repository as it was asked for, to be cloned afresh. */
export function checkRepository({ url, ref, secret }: Repository): Repository {
  const { transport } = parseGitUrl(checkName("A repository's URL", url, limits.maxPathChars));
  if (badRef.test(checkName("A ref", ref))) throw invalid(`"${ref}" is not the name of a branch, a tag or a commit.`);
  if (checkName("A secret's name", secret) && transport === "file")
    throw invalid("A repository on a node's disk takes no secret.");
  return { url, ref, secret, branch: "" };
}

type TaskSettings = Pick<Settings, "check" | "checkTries" | "pullRequest">;

export const noTask: TaskSettings = { check: undefined, checkTries: undefined, pullRequest: undefined };

export function isTask({ check, pullRequest }: TaskSettings): boolean {
  return Boolean(check || pullRequest);
}

export function mergeTaskSettings(base: TaskSettings, asked: TaskSettings): TaskSettings {
  const { check = base.check, checkTries = base.checkTries, pullRequest = base.pullRequest } = asked;
  // An unset shell variable would otherwise pass every turn.
  if (check?.trim() === "") throw invalid('The check is empty. Give a command, or "none".');
  if (check && (check.length > limits.tasks.maxCheckChars || check.includes("\0")))
    throw invalid(`A check is a command of at most ${limits.tasks.maxCheckChars} characters, with no NUL.`);
  if (asked.checkTries !== undefined && !check) throw invalid("--check-tries goes with --check.");
  checkWhole("The number of tries", checkTries ?? 0, limits.tasks.maxCheckTries);
  return {
    check: check === "none" ? undefined : check,
    checkTries: checkTries || undefined,
    pullRequest: pullRequest || undefined,
  };
}

/** Refuses settings that no turn could carry out. */
export function checkTask({ settings, workspace }: Pick<Options, "settings" | "workspace">): void {
  if (settings.pullRequest && !workspace.repo) throw invalid("A pull request needs a session that began with --repo.");
  if (settings.check && settings.permissions === "read-only")
    throw invalid("A read-only session runs no command, and so no check. Choose other --permissions, or --check none.");
}
