import type { Attachment, BodyOf, EventBody, Model, Toolbox, ToolOutcome } from "@baton/protocol";
import type { Conversation } from "./conversation.ts";
import type { Inbox } from "./inbox.ts";

/** Once the session is lost, every method throws or rejects, which ends the loop. */
export interface Log {
  /** Numbers the records and folds them into the conversation at once. They are stored soon, and together. */
  append(...bodies: EventBody[]): void;
  /** The same for the result of a call with side effects, which is stored together with the files it leaves. */
  appendEffect(result: BodyOf<"tool_result">, changed: ToolOutcome["changed"]): void;
  /** Resolves when all that has been appended is stored. */
  commit(): Promise<void>;
  /** Stores the turn's ending. False if a steer waits: the ending is then dropped, and the inbox has the steer. */
  finish(...bodies: EventBody[]): Promise<boolean>;
  /** Takes inbox items that no record names out of the inbox, with the next commit. */
  markHandled(itemIds: readonly string[]): void;
}

/** Everything that the loop needs from the world. */
export interface Host {
  sessionId: string;
  isSubagent: boolean;
  conversation: Conversation;
  inbox: Inbox;
  log: Log;
  toolbox: Toolbox;
  /** The session's model as of now. */
  model(): Model;
  emit(event: BodyOf<"text_delta" | "thinking" | "tool_output">): void;
  /** This node has been out of touch with the cluster for a whole lease. */
  isCutOff(): boolean;
  /** Resolves once this node is sure that it holds the session. */
  confirmLease(): Promise<void>;
  loadImage(image: Attachment): Promise<Uint8Array>;
  storeImage(image: NonNullable<ToolOutcome["images"]>[number]): Promise<Attachment>;
  /** What the model should be told of these files. */
  showAttachments(attachments: readonly Attachment[]): Promise<string>;
  saveSnapshot(): Promise<void>;
}
