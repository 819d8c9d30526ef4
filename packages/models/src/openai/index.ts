import type { Wire } from "../wire.ts";
import { encodeRequest } from "./request.ts";
import { OpenAiReader } from "./stream.ts";

export const openai: Wire = {
  headers: {},
  encode: encodeRequest,
  reader: (builder) => new OpenAiReader(builder),
};
