import type { ModelRequest, ProviderTraits } from "@baton/protocol";
import type { Repairs } from "./repairs.ts";
import type { ReplyBuilder } from "./reply-builder.ts";

/** One model at one endpoint. */
export interface Target {
  id: string;
  traits: ProviderTraits;
  /** Names the pair. Opaque data goes back only to the key that made it. */
  key: string;
}

export interface StreamReader {
  /** Takes the data of one server-sent event, and says whether it was the last. Throws a `Failure` that it reports. */
  read(data: string): boolean;
  /** What must go back with this reply in later requests, if anything. */
  opaque(): unknown;
}

export interface Wire {
  headers: Record<string, string>;
  encode(request: ModelRequest, target: Target, repairs: Repairs): Promise<Buffer>;
  reader(builder: ReplyBuilder): StreamReader;
}
