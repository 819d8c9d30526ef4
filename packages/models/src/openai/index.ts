import type { Wire } from "../wire.ts";
import { encodeRequest } from "./request.ts";
import { OpenAiReader } from "./stream.ts";

export const openai: Wire = {
  headers: {},
  // GPT-5 takes 272,000 tokens of input, though its chat variants don't.
  defaultContextWindow: (id) => (/^gpt-5(?!.*chat)/.test(id) ? 272_000 : 128_000),
  encode: encodeRequest,
  reader: (builder) => new OpenAiReader(builder),
};
