import type { Conversation } from "@baton/agent";
import { type Assignment, type EventBody, messageOf } from "@baton/protocol";
import type { SessionToolbox } from "@baton/tools";
import { describeMerge, leftBehind, readWorkspaceFile } from "@baton/workspace";
import type { Node } from "../node/node.ts";
import type { Prepared, Storage, Workspace } from "../workspace/workspace.ts";
import { arrival, briefing, describeLeftBehind } from "./briefing.ts";
import type { Journal } from "./journal.ts";

interface Stay {
  node: Node;
  assignment: Assignment;
  conversation: Conversation;
  journal: Journal;
  workspace: Workspace;
}

export interface Site extends Prepared {
  toolbox: SessionToolbox;
}

export const notice = (code: string, message: string): EventBody => ({ type: "notice", code, message });

async function setupCommand({ workspace, journal, assignment }: Stay): Promise<string | undefined> {
  if (assignment.site !== "owned") return undefined;
  try {
    return (await readWorkspaceFile(workspace.root)).setup;
  } catch (error) {
    journal.append(notice("setup", messageOf(error)));
    return undefined;
  }
}

/** When a directory's files first follow their session, the user is told which won't. */
export async function announceLeftBehind({
  node,
  journal,
  workspace,
}: Pick<Stay, "node" | "journal" | "workspace">): Promise<void> {
  // If the directory can't be listed, its checkpoint fails too, and says why.
  const left = await leftBehind({ root: workspace.root, neverCopy: [node.home] }).catch(() => undefined);
  if (left?.paths.length) journal.append(notice("left_behind", describeLeftBehind(left)));
}

/** Readies the files and the tools. */
export async function prepareSite(
  node: Node,
  assignment: Assignment,
  workspace: Workspace,
  storage: Storage,
): Promise<Site> {
  const where = { sessionId: assignment.session?.id ?? "", root: workspace.root };
  // The node's roots are checked before anything is written into a user's directory.
  const checked = assignment.site === "owned" ? undefined : await node.tools.open(where);
  const prepared = await workspace.prepare(assignment, storage);
  return { ...prepared, toolbox: checked ?? (await node.tools.open(where)) };
}

/** Logs what the model and the user should know before the session goes on. */
export async function settleIn(stay: Stay, { toolbox, restoreMs = 0, merge, maybeNewer }: Site): Promise<void> {
  const { node, assignment, conversation, journal, workspace } = stay;
  const { session, site, treeVersion, arrivalEpoch, control } = assignment;
  const { root } = workspace;
  const ownsFiles = session?.workspace?.kind !== "shared";
  if (merge)
    journal.append(notice("merged", [`The files were merged into ${root}.`, ...describeMerge(merge)].join("\n")));
  if (ownsFiles && control?.workspace?.kind === "portable" && treeVersion === 0) await announceLeftBehind(stay);
  if (ownsFiles && (maybeNewer || assignment.checkpointFailed)) journal.appendWithFiles([]);
  if (!conversation.turnOpen) return;

  // Each stay begins with a word about its machine, so an older one was about another stay.
  const { toldEpoch } = conversation;
  const hasArrived = ownsFiles && toldEpoch < arrivalEpoch && (toldEpoch > 0 || (treeVersion > 0 && site === "owned"));
  const project = await toolbox.projectKnowledge();
  const arrived = hasArrived ? arrival(restoreMs, await setupCommand(stay)) : [];
  const problems = toolbox.problems.map((problem) => notice("tools", problem));
  journal.append(...problems, ...briefing(conversation, { node: node.name, root, project }), ...arrived);
}
