import {
  type Assignment_Site,
  type BusyMode_Value,
  type DoneReason_Value,
  type InboxItem,
  limits,
  type Origin_Value,
  type Pending,
  type Placement,
  type QueueItem,
  type Session,
  type Session_State,
  type Settings,
  type Usage,
  type UserMessage,
  type Workspace,
} from "@baton/protocol";

export interface Child {
  callId: string;
  id: string;
  /** It is at work in this session's workspace, which therefore can't leave its node. */
  sharing: boolean;
}

export interface OpenTurn extends Pick<UserMessage, "itemId" | "unattended" | "traceparent" | "acceptedAtMs"> {
  /** The `seq` before its prompt. */
  after: number;
}

/** All that the coordinator knows of a session besides its log and its files. */
export interface SessionState {
  id: string;
  parentId: string | null;
  title: string;
  folder: string;
  pinned: boolean;
  platform: string;
  origin: Origin_Value;
  createdAtMs: number;
  updatedAtMs: number;
  /** Raised at each change that a client can see, other than the log's growth. */
  version: number;

  settings: Settings;
  busyMode: BusyMode_Value;
  placement: Placement;
  workspace: Omit<Workspace, "inPlace">;
  usage: Usage;

  state: Session_State;
  waitingReason: string;
  line: string | null;
  waitingSinceMs: number;
  /** The inbox, in order. A held prompt waits for `/queue resume`. */
  inbox: { id: string; held: boolean }[];
  pending: Pending[];
  /** Subagents whose result is not yet in the log. */
  children: Child[];

  head: number;
  turn: number;
  /** Absent between turns. */
  openTurn?: OpenTurn;
  lastDone?: DoneReason_Value;

  epoch: number;
  /** A node's id. */
  holder: string | null;
  boot: number;
  controlVersion: number;
  /** The holder is asked to let go. With no holder: the last one did, and its checkpoint is as new as its files. */
  handOff: boolean;
  /** The deadline of the drain that the holder was last told of. */
  handOffByMs?: number;
  /** The last epoch that its holder ended by itself, and that holder. */
  releasedEpoch: number;
  releasedBy: string;
  recoveries: number;
  /** Why the last holder has an open turn no more. */
  leftBy?: "failover" | "drained";
  /** The name of the node that a `move` is heading for. */
  moveTo: string;

  /** The name and id of the node that runs it or ran it last. */
  node: string;
  nodeId: string;
  /** Ids of all nodes that may have files of it. */
  visited: string[];
  site: Assignment_Site;
  arrivalEpoch: number;
  hasBackground: boolean;
  treeVersion: number;
  checkpointProblem: string;
  collectAtMs: number | null;
}

/** A session with the content of its inbox. */
export interface Loaded {
  session: SessionState;
  items: Map<string, InboxItem>;
}

export interface Waiting {
  id: string;
  held: boolean;
  message: UserMessage;
}

function messages({ session, items }: Loaded): Waiting[] {
  return session.inbox.flatMap(({ id, held }) => {
    const kind = items.get(id)?.kind;
    return kind?.$case === "message" ? [{ id, held, message: kind.value }] : [];
  });
}

export function queueOf(loaded: Loaded): Waiting[] {
  return messages(loaded).filter(({ message }) => message.kind === "prompt");
}

export function steersOf(loaded: Loaded): Waiting[] {
  return messages(loaded).filter(({ message }) => message.kind !== "prompt");
}

export function hasItem({ items }: Loaded, ...kinds: NonNullable<InboxItem["kind"]>["$case"][]): boolean {
  for (const { kind } of items.values()) if (kind && kinds.includes(kind.$case)) return true;
  return false;
}

/** A turn gives up its slot while it waits for a person or a subagent. */
export function holdsSlot(session: SessionState): boolean {
  return session.holder !== null && session.pending.length === 0 && session.children.length === 0;
}

export function workspaceOf(session: SessionState): Workspace {
  return { ...session.workspace, inPlace: session.site === "home" };
}

function preview({ id, message: { text } }: Waiting): QueueItem {
  const truncated = text.length > limits.queuePreviewChars;
  return { id, text: truncated ? text.slice(0, limits.queuePreviewChars) : text, truncated };
}

/** The session as clients see it. */
export function viewOf(loaded: Loaded): Session {
  const { session } = loaded;
  const queue = queueOf(loaded);
  return {
    id: session.id,
    title: session.title,
    origin: session.origin,
    platform: session.platform,
    node: session.node,
    state: session.state,
    waitingReason: session.waitingReason,
    pinned: session.pinned,
    folder: session.folder,
    busyMode: session.busyMode,
    queue: queue.map(preview),
    queueHeld: queue.some(({ held }) => held),
    usage: session.usage,
    settings: session.settings,
    placement: session.placement,
    workspace: workspaceOf(session),
    pending: session.pending,
    steers: steersOf(loaded).map(preview),
    head: session.head,
    turn: session.turn,
    lastDone: session.lastDone,
    parentId: session.parentId ?? "",
    createdAtMs: session.createdAtMs,
    updatedAtMs: session.updatedAtMs,
  };
}
