import { BatonError, CreateRequest, type Event, type ForkRequest, limits, Placement } from "@baton/protocol";
import { describeForkCopy } from "@baton/transcript";
import { type Actor, ownedBy } from "../access.ts";
import { checkName, invalid } from "../checks.ts";
import { blankSession, mergeSettings, resolvePlacement } from "../create.ts";
import { type Point, turnsAt } from "../rewinds.ts";
import { projectOf } from "../rules.ts";
import { headOf, rewindsOf, type SessionState } from "../state.ts";
import { checkTask } from "../task.ts";
import type { Transaction } from "../transaction.ts";
import { checkTurn, requireOwnHistory, requireStored } from "./rewind.ts";

export function needsConsent({ options }: SessionState): BatonError {
  return new BatonError("needs_consent", `${describeForkCopy(options.workspace)} Add --yes to go ahead.`);
}

/** The turn at whose end the fork starts: the one asked for, or the conversation's last that has ended. */
export function turnToFork(source: SessionState, { turn, copyDirectory, session }: ForkRequest): number {
  requireOwnHistory(source);
  if (session?.resumeSessionId || session?.workspace)
    throw invalid("A fork has a copy of its source's files, and no others.");
  const lastEnded = source.turn.number - (source.turn.open ? 1 : 0);
  const ended = turnsAt(rewindsOf(source), headOf(source), "conversation").filter((each) => each <= lastEnded);
  if (turn !== undefined) checkTurn(turn, lastEnded);
  if (source.options.workspace.kind === "fixed" && !copyDirectory) throw needsConsent(source);
  const chosen = turn ?? ended.at(-1) ?? 0;
  requireStored(source, chosen, "Fork another turn, with --turn.");
  return chosen;
}

/** A record as the fork has it. What it cost stays with the source, so that no total counts it twice. */
export function recordFor(sessionId: string, record: Event): Event {
  return "usage" in record ? { ...record, sessionId, usage: undefined } : { ...record, sessionId };
}

function titleOf({ meta: { title } }: SessionState): string {
  const suffix = " (fork)";
  if (!title || title.endsWith(suffix)) return title;
  return `${title.slice(0, limits.maxTitleChars - suffix.length).toWellFormed()}${suffix}`;
}

/** `last` is the record at `point`. What `asked` leaves open is as in the source. */
export function forkOf(
  { id, actor }: { id: string; actor: Actor },
  source: SessionState,
  { point, last }: { point: Point; last?: Event },
  asked: CreateRequest = CreateRequest.create(),
  { config, fleet, nowMs }: Pick<Transaction, "config" | "fleet" | "nowMs">,
): SessionState {
  const { node, preferNode, labels } = asked.placement ?? Placement.create();
  const isPlaced = node || preferNode || Object.keys(labels).length > 0;
  const options = {
    settings: mergeSettings(source.options.settings, asked.settings, config),
    placement: isPlaced
      ? resolvePlacement({ node, preferNode, labels }, fleet.nodes, actor.userId)
      : source.options.placement,
    busyMode: asked.busyMode ?? source.options.busyMode,
    workspace: { kind: "scratch" as const, node: "", dir: "", repo: source.options.workspace.repo },
  };
  checkTask(options);
  const platform = checkName("A platform's name", asked.platform) || source.meta.platform;
  const fork = blankSession(id, ownedBy(actor), options, nowMs, {
    title: checkName("A title", asked.title.trim(), limits.maxTitleChars) || (point.turn > 0 ? titleOf(source) : ""),
    folder: checkName("A folder's name", asked.folder.trim()) || source.meta.folder,
    platform,
    origin: platform ? "platform" : source.meta.origin,
    project: projectOf(source),
    startedBy: platform ? undefined : source.meta.startedBy,
    forkedFrom: { sessionId: source.id, turn: point.turn },
  });
  const rewinds = rewindsOf(source).filter(({ from }) => from.seq < point.seq);
  fork.log = { ...fork.log, head: point.seq, rewinds, agentCommands: source.log.agentCommands };
  fork.turn = {
    number: point.turn,
    lastDone: last?.type === "done" ? last.reason : undefined,
    pending: [],
    children: [],
  };
  fork.files.knownFromTurn = source.files.knownFromTurn;
  fork.files.unstoredTurns = source.files.unstoredTurns?.filter((turn) => turn < point.turn);
  fork.assignment.epoch = last?.epoch ?? 0;
  return fork;
}
