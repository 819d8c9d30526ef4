import { type ProviderTraits, providerPaths } from "./model.ts";

/** Outside agents choose their own API, so a provider of either OpenAI type gets both. */
const openAiPaths = [providerPaths.openai, providerPaths["openai-responses"], "/responses/compact"];

/** What is passed on by whoever adds a provider's key to another's request. A key is good for more than replies. */
export const relayed = {
  paths: {
    anthropic: [providerPaths.anthropic, "/v1/messages/count_tokens"],
    openai: openAiPaths,
    "openai-responses": openAiPaths,
  } as Record<ProviderTraits["type"], string[]>,
  /** Names the session whose owner's budget a request counts against. */
  sessionHeader: "x-baton-session",
  requestHeaders: /^(accept|content-(type|encoding)|anthropic-(version|beta)|openai-beta)$/,
  responseHeaders: /^(content-type|retry-after(-ms)?|x-should-retry|(x-)?request-id)$/,
};

export function pickHeaders(
  headers: Record<string, string | string[] | undefined>,
  names: RegExp,
): Record<string, string> {
  return Object.fromEntries(
    Object.entries(headers)
      .filter(([name]) => names.test(name))
      .map(([name, value]) => [name, String(value)]),
  );
}
