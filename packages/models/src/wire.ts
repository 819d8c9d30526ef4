import type { ModelRequest } from "@baton/protocol";
import type { Repairs } from "./repairs.ts";
import type { ReplyBuilder } from "./reply-builder.ts";
import type { Target } from "./target.ts";

export interface StreamReader {
  /** Reads one server-sent event, and returns true for the last. Throws a `Failure` if the event reports an error. */
  read(data: string): boolean;
  /** What must go back with this reply in later requests, if anything. */
  opaque(): unknown;
}

export interface Wire {
  headers: Record<string, string>;
  encode(request: ModelRequest, target: Target, repairs: Repairs): Promise<Buffer>;
  reader(builder: ReplyBuilder): StreamReader;
}
