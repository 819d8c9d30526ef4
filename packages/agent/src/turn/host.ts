import type { AgentChoice, Attachment, BodyOf, CommandSecrets, EventBody, Toolbox, ToolOutcome } from "@baton/protocol";
import type { Clock, Random } from "@baton/runtime";
import type { Conversation } from "../log/conversation.ts";
import type { Inbox } from "./inbox.ts";

/** Once the session is lost, every method throws or rejects, which ends the loop. */
export interface Log {
  /** Numbers the records and folds them into the conversation at once. They are stored soon, and together. */
  append(...bodies: EventBody[]): void;
  /** The same, together with a checkpoint. `changed` lists the paths that were written, if they are known. */
  appendWithFiles(bodies: EventBody[], changed?: string[]): void;
  /** The same, together with a checkpoint of an outside agent's memory alone. */
  appendWithMemory(...bodies: EventBody[]): void;
  /**
   * Appends a checkpoint if the inbox wants one. Call it only between steps: a checkpoint during a call would store
   * half of its work, and a record during a reply would end the reply for its watchers.
   */
  checkpointIfWanted(): void;
  /** Resolves when all that has been appended is stored. */
  commit(): Promise<void>;
  /** Stores the turn's ending. False if a steer waits: the ending is then dropped, and the inbox has the steer. */
  finish(...bodies: EventBody[]): Promise<boolean>;
  /** Takes inbox items that no record names out of the inbox, with the next commit. */
  markHandled(itemIds: readonly string[]): void;
}

/**
 * All that a turn knows of an agent. A driver reads the conversation and the inbox, and appends records. Fencing,
 * checkpoints, hand-off and approvals are the same for every driver.
 */
export interface AgentDriver {
  /**
   * Logs the agent's next step, and returns early when the inbox cuts it short. Calls that it leaves open are run by the
   * turn's loop. Rejects with a `ModelError` if the agent can't answer.
   */
  advance(host: Host): Promise<void>;
  /** Frees context at the user's request. A failure is logged as a notice. */
  compact(host: Host): Promise<void>;
}

/** Everything that a turn needs from its node. */
export interface Host {
  sessionId: string;
  isSubagent: boolean;
  conversation: Conversation;
  inbox: Inbox;
  log: Log;
  toolbox: Toolbox;
  secrets?: CommandSecrets;
  clock: Clock;
  random: Random;
  /** Throws a `ModelError` if this node lacks that agent or model. */
  agent(choice: AgentChoice): AgentDriver;
  emit(event: BodyOf<"text_delta" | "thinking" | "tool_output">): void;
  /** What the agent should hear before its next step, such as that a user has worked in a shell. */
  takeNews(): EventBody[];
  /** This node has been out of touch with the cluster for a whole lease. */
  isCutOff(): boolean;
  /** Brings the inbox up to date. */
  refreshInbox(): Promise<void>;
  /** Resolves once this node is sure that it holds the session. */
  confirmLease(): Promise<void>;
  loadImage(image: Attachment): Promise<Uint8Array>;
  storeImage(image: NonNullable<ToolOutcome["images"]>[number]): Promise<Attachment>;
  /** What the model should be told of these files. */
  showAttachments(attachments: readonly Attachment[]): Promise<string>;
  saveSnapshot(): Promise<void>;
  /** Pushes the work, opens or updates its pull request, and logs that. Resolves to the cause if it fails. */
  publish(): Promise<string | undefined>;
}
