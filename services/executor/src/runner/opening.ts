import { type Conversation, notice } from "@baton/agent";
import { type Assignment, type EventBody, isOutsideAgent, messageOf, policyOf } from "@baton/protocol";
import type { SessionToolbox } from "@baton/tools";
import type { SessionSecrets } from "../secrets/session-secrets.ts";
import type { SessionFiles } from "../workspace/session-files.ts";
import type { Prepared } from "../workspace/workspace.ts";
import { arrival, briefing, describeLeftBehind, homecoming, setupCall, shellUse } from "./briefing.ts";
import type { RunnerContext } from "./context.ts";
import type { Journal } from "./journal.ts";
import type { SessionRepository } from "./repository.ts";

export interface HeldSession {
  node: RunnerContext;
  assignment: Assignment;
  conversation: Conversation;
  journal: Journal;
  files: SessionFiles;
  secrets: SessionSecrets;
  repository: SessionRepository;
}

export interface ReadyWorkspace extends Prepared {
  toolbox: SessionToolbox;
}

/** Readies the secrets, the files and the tools. */
export async function prepareWorkspace(
  { tools }: RunnerContext,
  assignment: Assignment,
  files: SessionFiles,
  secrets: SessionSecrets,
): Promise<ReadyWorkspace> {
  await secrets.load(assignment.control?.settings?.secrets ?? []);
  const where = { sessionId: assignment.session?.id ?? "", root: files.root, isGuest: assignment.isGuest };
  // The node's roots are checked before anything is written into a user's directory.
  const checked = assignment.site === "owned" ? undefined : await tools.open(where);
  const prepared = await files.prepare();
  return { ...prepared, toolbox: checked ?? (await tools.open(where)) };
}

/** When a directory's files first follow their session, the user is told which won't. */
export async function announceLeftBehind({ journal, files }: HeldSession): Promise<void> {
  // If the directory can't be listed, its checkpoint fails too, and says why.
  const left = await files.leftBehind().catch(() => undefined);
  if (left?.paths.length) journal.append(notice("left_behind", describeLeftBehind(left)));
}

async function setupCommand({ files, journal, assignment }: HeldSession): Promise<string | undefined> {
  if (assignment.site !== "owned") return undefined;
  try {
    return await files.setupCommand();
  } catch (error) {
    journal.append(notice("setup", messageOf(error)));
    return undefined;
  }
}

/** Logs what the agent and the user should know before the session goes on. */
export async function logOpening(held: HeldSession, workspace: ReadyWorkspace): Promise<void> {
  const { node, assignment, conversation, journal, files } = held;
  const { toolbox, restoreMs = 0, merge, maybeNewer } = workspace;
  const { session, site, treeVersion, movedEpoch, control } = assignment;
  const { root } = files;
  const ownsFiles = session?.workspace?.kind !== "shared";
  if (merge) journal.append(...homecoming(root, merge, restoreMs));
  if (ownsFiles && control?.workspace?.kind === "portable" && treeVersion === 0) await announceLeftBehind(held);
  const opensTurn = conversation.turnOpen && conversation.rounds === 0;
  if (ownsFiles && (maybeNewer || assignment.checkpointFailed))
    journal.appendWithFiles([], opensTurn ? "opening" : undefined);
  if (!conversation.turnOpen) return;
  files.history.beginTurn(opensTurn);

  // The agent is told of its machine after every arrival. If it was last told before this one, the files have moved.
  const { toldEpoch } = conversation;
  const hasArrived = ownsFiles && toldEpoch < movedEpoch && (toldEpoch > 0 || (treeVersion > 0 && site === "owned"));
  const project = await toolbox.projectKnowledge(control?.settings && policyOf(control.settings));
  const isNew = held.repository.isFresh;
  // Attempts have copies of their own, and each sets its copy up.
  const needsSetup = (hasArrived || isNew) && !conversation.outcome.attempts;
  const arrived = [
    ...(hasArrived && !isNew ? [arrival(restoreMs)] : []),
    ...setupCall(needsSetup ? await setupCommand(held) : undefined, node.random),
  ];
  const problems = toolbox.problems.map((problem) => notice("tools", problem));
  const agent = control?.settings?.agent ?? "";
  const withheld = held.secrets.problems(isOutsideAgent(agent) ? agent : undefined);
  problems.push(...withheld.map((problem) => notice("secrets", problem)));
  const facts = { node: node.name, root, project, nowMs: node.clock.now() };
  journal.append(...problems, ...briefing(conversation, facts), ...arrived);
}

/** Tells the agent that a user has worked in a shell, unless it was told so since its last reply. */
export function shellNews({ node, assignment, conversation }: HeldSession): EventBody[] {
  if (!node.shells.takeUse(assignment.session?.id ?? "")) return [];
  const last = conversation.history.units.findLast(({ kind, subject }) => kind === "round" || subject === "shell");
  return last?.subject === "shell" ? [] : [shellUse];
}
