import type { ProviderTraits } from "@baton/protocol";

/** One model at one endpoint. */
export interface Target {
  id: string;
  traits: ProviderTraits;
  /** Identifies the endpoint and model together. Opaque data is sent back only to the target that made it. */
  key: string;
}
