import type { Wire } from "../wire.ts";
import { encodeRequest } from "./request.ts";
import { AnthropicReader } from "./stream.ts";

export const anthropic: Wire = {
  headers: { "anthropic-version": "2023-06-01" },
  encode: encodeRequest,
  reader: (builder) => new AnthropicReader(builder),
};
