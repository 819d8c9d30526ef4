import { BatonError, type Publish, type Receipt } from "@baton/protocol";
import type { SessionEdit } from "../edit.ts";
import { checkRepository } from "../task.ts";
import type { Transaction } from "../transaction.ts";
import { nextPrompt } from "../turns.ts";

/** A node does it, as an errand. */
export function askForPullRequest(edit: SessionEdit, { secret }: Publish, tx: Transaction): Partial<Receipt> {
  const { options, turn } = edit.session;
  const { repo } = options.workspace;
  if (!repo) {
    const advice = "`baton files pull ID --branch NAME` puts its work on a branch that you can push.";
    throw new BatonError("conflict", `This session didn't begin with --repo. ${advice}`);
  }
  if (turn.open || nextPrompt(edit))
    throw new BatonError("conflict", "The session is busy. Wait for its turn to end, or /stop it.");
  if (!repo.commit)
    throw new BatonError("conflict", "The repository has not been cloned yet, so there is no work to push.");
  if (secret) repo.secret = checkRepository({ ...repo, secret }).secret;
  const itemId = tx.newId();
  edit.put({ id: itemId, kind: { $case: "pullRequest", value: {} } });
  return { itemId, message: `Pushing ${repo.branch}.` };
}
