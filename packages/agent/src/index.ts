export { cancel, cancelOpenCalls } from "./calls.ts";
export { Conversation } from "./conversation.ts";
export type { Host, Log } from "./host.ts";
export { childIdOf, newCallId } from "./ids.ts";
export { Inbox } from "./inbox.ts";
export { failure, runErrands, runTurn } from "./loop.ts";
