import {
  type AgentCommand,
  type Assignment_Site,
  type Attempt,
  type BusyMode_Value,
  type DoneReason_Value,
  type ForkOrigin,
  type InboxItem,
  isOutsideAgent,
  limits,
  type Origin_Value,
  type Pending,
  type Placement,
  type PullRequest,
  type QueueItem,
  type Session,
  type Session_State,
  type Settings,
  type Usage,
  type UserMessage,
  type Verdict,
  type Workspace,
} from "@baton/protocol";
import type { SessionAccess } from "./access.ts";
import { hiddenAt, type PastRewind, type Point } from "./rewinds.ts";

/**
 * All that the coordinator knows of a session besides its log and its files. It is stored as JSON, so a field that is
 * added must be optional, or be filled in by `store/session-row.ts`.
 */
export interface SessionState {
  id: string;
  parentId: string | null;
  /** Raised at each change that a client can see, other than the log's growth. */
  version: number;
  access: SessionAccess;
  meta: Meta;
  options: Options;
  status: Status;
  /** In order. A held prompt waits for `/queue resume`. */
  inbox: { id: string; held: boolean }[];
  log: {
    head: number;
    usage: Usage;
    rewinds?: PastRewind[];
    agentCommands?: AgentCommand[];
    pullRequest?: PullRequest;
    attempts?: Attempt[];
  };
  turn: Turn;
  assignment: AssignmentState;
  location: Location;
  files: FilesState;
}

/** How the session is listed. */
export interface Meta {
  title: string;
  folder: string;
  pinned: boolean;
  platform: string;
  origin: Origin_Value;
  /** The name of the schedule or trigger that is its origin. */
  startedBy?: string;
  createdAtMs: number;
  updatedAtMs: number;
  forkedFrom?: ForkOrigin;
  /** Set where the workspace doesn't tell, as in a fork. See `projectOf`. */
  project?: string;
  attemptOf?: string;
}

/** What the user chose. */
export interface Options {
  settings: Settings;
  busyMode: BusyMode_Value;
  placement: Placement;
  workspace: Omit<Workspace, "inPlace">;
}

export type Activity =
  | { state: Exclude<Session_State, "waiting">; reason?: undefined; line?: undefined; wantedNodes?: undefined }
  /** A user's sessions that need the same nodes wait in the same line. `wantedNodes` has the ids of those that lack only a slot. */
  | { state: "waiting"; reason: string; line: string; wantedNodes?: string };

export type Status = Activity & {
  /** The session's place in line. An open turn keeps it, so a turn that fails over goes first. */
  waitingSinceMs: number;
  /** When the open or next turn times out. Placement sets it, and must run again then. */
  dueMs?: number;
};

export interface Child {
  callId: string;
  id: string;
  /** It is at work in this session's workspace, which therefore can't leave its node. */
  sharing: boolean;
}

export interface OpenTurn
  extends Pick<UserMessage, "itemId" | "unattended" | "traceparent" | "turnSpan" | "acceptedAtMs" | "deadlineMs"> {
  /** The `seq` before its prompt. */
  after: number;
  /** Why the turn left its last holder. Set until it has another. */
  leftBy?: "failover" | "drained";
  /** When its holder let go or was last known to be alive, while it has none that works. */
  leftAtMs?: number;
}

/** The open turn, or else the last one. */
export type Turn = ({ open: OpenTurn; lastDone?: undefined } | { open?: undefined; lastDone?: DoneReason_Value }) & {
  number: number;
  /** Calls that wait for a person. */
  pending: Pending[];
  /** Subagents whose result is not yet in the log. */
  children: Child[];
  verdict?: Verdict;
};

export interface Holder {
  nodeId: string;
  /** The node's boot that was given the session. No later one inherits it. */
  boot: number;
  /** Set while the holder is asked to let go. `byMs` is the deadline of its node's drain, if that has one. */
  handOff?: { byMs?: number };
  /** It was told to confine the session as a guest. */
  isGuest?: boolean;
}

/** Who may write to the log. */
export interface AssignmentState {
  epoch: number;
  holder: Holder | null;
  /** Raised at each change that the holder must hear of. */
  controlVersion: number;
  /** Holders lost since a call last finished. */
  recoveries: number;
  /** The last epoch that its holder ended by itself. It lets a resend of that holder's final append succeed. */
  lastRelease?: { epoch: number; nodeId: string; boot?: number };
}

export interface Location {
  /** The name and id of the node that runs the session or ran it last. Empty before the first. */
  node: string;
  nodeId: string;
  /** The epoch at which the session came to that node. */
  arrivalEpoch: number;
  /** What `arrivalEpoch` was before a rewind raised it. */
  movedEpoch?: number;
  /** The name of the node that a `move` is heading for, or empty. */
  moveTo: string;
  /** The name of the node that the last `move` named. */
  namedNode?: string;
  /** Why the last move was given up. */
  moveProblem?: string;
  /** Ids of all nodes that may have files of the session. */
  visited: string[];
  /** The node that was last asked to fetch the files ahead. */
  successorId?: string;
}

export interface FilesState {
  site: Assignment_Site;
  /** 0 while there is no stored `current` tree. */
  treeVersion: number;
  /** Nothing is known of the files before this moment, because the earlier turns were imported or restored. */
  knownFromTurn?: number;
  /** Why the last checkpoint failed, or empty. */
  checkpointProblem: string;
  /** Turns that ended with a failed checkpoint, so that their stored files are older than their log. */
  unstoredTurns?: number[];
  /** Background commands may have written files since the last checkpoint. */
  hasBackground: boolean;
  /** The last holder ended its commands and took a checkpoint, so the stored files are as new as its own. */
  handedOff: boolean;
}

/** A session with the content of its inbox. */
export interface Loaded {
  session: SessionState;
  items: Map<string, InboxItem>;
}

export interface InboxMessage {
  id: string;
  held: boolean;
  message: UserMessage;
}

function messages({ session, items }: Loaded): InboxMessage[] {
  return session.inbox.flatMap(({ id, held }) => {
    const kind = items.get(id)?.kind;
    return kind?.$case === "message" ? [{ id, held, message: kind.value }] : [];
  });
}

export function queueOf(loaded: Loaded): InboxMessage[] {
  return messages(loaded).filter(({ message }) => message.kind === "prompt");
}

export function steersOf(loaded: Loaded): InboxMessage[] {
  return messages(loaded).filter(({ message }) => message.kind !== "prompt");
}

export function hasItem({ items }: Loaded, ...kinds: NonNullable<InboxItem["kind"]>["$case"][]): boolean {
  for (const { kind } of items.values()) if (kind && kinds.includes(kind.$case)) return true;
  return false;
}

/** A turn gives up its slot while it waits for a person or a subagent. */
export function holdsSlot({ assignment, turn }: SessionState): boolean {
  return assignment.holder !== null && turn.pending.length === 0 && turn.children.length === 0;
}

/** The id of the node that holds the session. */
export function holderOf(session: SessionState | undefined): string | undefined {
  return session?.assignment.holder?.nodeId;
}

/** With no `epoch`, any will do. */
export function isHeldBy(session: SessionState | undefined, nodeId: string, epoch?: number): boolean {
  return holderOf(session) === nodeId && (epoch === undefined || epoch === session?.assignment.epoch);
}

export function headOf({ log, turn }: SessionState): Point {
  return { seq: log.head, turn: turn.number };
}

export function rewindsOf({ log }: SessionState): PastRewind[] {
  return log.rewinds ?? [];
}

export function workspaceOf(session: SessionState): Workspace {
  return { ...session.options.workspace, inPlace: session.files.site === "home" };
}

function preview({ id, message: { text } }: InboxMessage): QueueItem {
  const truncated = text.length > limits.queuePreviewChars;
  return { id, text: truncated ? text.slice(0, limits.queuePreviewChars) : text, truncated };
}

/** The session as clients see it. */
export function viewOf(loaded: Loaded): Session {
  const { session } = loaded;
  const { meta, options, status, log, turn } = session;
  const queue = queueOf(loaded);
  return {
    id: session.id,
    owner: session.access.owner,
    shares: session.access.shares,
    title: meta.title,
    origin: meta.origin,
    platform: meta.platform,
    startedBy: meta.startedBy,
    node: session.location.node,
    state: status.state,
    movingTo: session.location.moveTo || undefined,
    moveProblem: session.location.moveProblem,
    waitingReason: status.reason ?? "",
    pinned: meta.pinned,
    folder: meta.folder,
    busyMode: options.busyMode,
    queue: queue.map(preview),
    queueHeld: queue.some(({ held }) => held),
    usage: log.usage,
    settings: options.settings,
    agentCommands: (isOutsideAgent(options.settings.agent) && log.agentCommands) || [],
    placement: options.placement,
    workspace: workspaceOf(session),
    checkpointProblem: session.files.checkpointProblem,
    hasBackground: session.files.hasBackground,
    checkpointing: hasItem(loaded, "checkpoint"),
    pending: turn.pending,
    steers: steersOf(loaded).map(preview),
    head: log.head,
    hidden: hiddenAt(rewindsOf(session), headOf(session)),
    forkedFrom: meta.forkedFrom,
    attempts: log.attempts ?? [],
    attemptOf: meta.attemptOf,
    verdict: turn.verdict,
    pullRequest: log.pullRequest,
    rewinding: hasItem(loaded, "rewind"),
    turn: turn.number,
    lastDone: turn.lastDone,
    leftAtMs: turn.open?.leftAtMs,
    parentId: session.parentId ?? "",
    createdAtMs: meta.createdAtMs,
    updatedAtMs: meta.updatedAtMs,
  };
}
