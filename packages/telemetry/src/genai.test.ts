import { expect, test } from "vitest";
import { usage } from "./genai.ts";

test("usage has the conventions' names", () => {
  expect(usage({ inputTokens: 9, outputTokens: 1, cacheReadTokens: 2, cacheWriteTokens: 3 })).toEqual({
    "gen_ai.usage.input_tokens": 9,
    "gen_ai.usage.output_tokens": 1,
    "gen_ai.usage.cache_read.input_tokens": 2,
    "gen_ai.usage.cache_creation.input_tokens": 3,
    "gen_ai.usage.cache_write.input_tokens": 3,
  });
});
