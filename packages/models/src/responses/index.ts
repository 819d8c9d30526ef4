import type { Wire } from "../wire.ts";
import { encodeRequest } from "./request.ts";
import { ResponsesReader } from "./stream.ts";

/** OpenAI's Responses API, used without stored state: every request holds the whole conversation. */
export const responses: Wire = {
  headers: {},
  encode: encodeRequest,
  reader: (builder) => new ResponsesReader(builder),
};
