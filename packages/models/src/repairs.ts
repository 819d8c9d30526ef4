import type { ProviderTraits } from "@baton/protocol";

/**
 * Endpoints that speak the same format refuse different things, and say so only in prose. Each pattern recognises one
 * refusal; the request is then built without its cause and sent again.
 */

/** Repairs to the messages so far. Later messages are sent unchanged. */
const historyRefusals = {
  drop_thinking:
    /(signature|modified).{0,80}thinking|thinking.{0,80}(signature|modified)|encrypted.content|items are not persisted|required following item/i,
  // Thinking on a budget can't begin in the middle of a turn that another model began.
  pause_thinking: /expected `thinking` or `redacted_thinking`/i,
  drop_images: /image|(support|a|for) vision|vision (is|input|support)|multi-?modal|content must be a string/i,
};

const effortRefusal = /effort|output_config|unsupported value: '(minimal|low|medium|x?high|max)'|support thinking/i;

/** Repairs that apply to every request to that model. */
const endpointRefusals = {
  effort_none: /reasoning_effort to 'none'/i,
  between_tools: /between_tools/,
  no_max_effort: effortRefusal,
  no_xhigh_effort: effortRefusal,
  no_minimal_effort: effortRefusal,
  no_effort: effortRefusal,
  no_reasoning_summary: /reasoning.summar|unsupported parameter: 'reasoning'/i,
  no_encrypted_reasoning: /encrypted content is not supported/i,
  default_thinking: /reasoning.?effort|unsupported value: 'none'|thinking\.type|adaptive|support thinking/i,
  blank_reasoning: /reasoning_content.{0,80}(passed back|missing)|missing.{0,20}reasoning_content/i,
  no_reasoning: /\breasoning(_content|_details)?\b.{0,60}(unsupported|not permitted)/i,
  stand_in_signature: /missing a thought_signature/i,
  no_cache_control: /cache_control/,
  no_stream_options: /stream_options/i,
  max_completion_tokens: /max_completion_tokens/i,
  alternate_roles: /must alternate|successive user|role 'user' after role 'tool'/i,
};

export type HistoryRepair = keyof typeof historyRefusals;
export type Repair = HistoryRepair | keyof typeof endpointRefusals;
export type Repairs = readonly Repair[];

const refusals = Object.entries({ ...endpointRefusals, ...historyRefusals }) as [Repair, RegExp][];

export function repairsFor(refusal: string): Repairs {
  return refusals.filter(([, pattern]) => pattern.test(refusal)).map(([repair]) => repair);
}

export function isHistoryRepair(repair: Repair): repair is HistoryRepair {
  return repair in historyRefusals;
}

/** What the user should know about the latest repair. Most change only the request's form, and go unmentioned. */
export function announcementOf(repairs: Repairs, { thinking, effort }: ProviderTraits): string | undefined {
  const notes: Partial<Record<Repair, string | false>> = {
    drop_images: "Going on without images.",
    no_max_effort: "Going on with the effort xhigh.",
    no_xhigh_effort: "Going on with the effort high.",
    no_minimal_effort: "Going on with the effort low.",
    no_effort: "Going on with the model's own effort.",
    effort_none:
      Boolean(thinking || effort) &&
      "Going on without reasoning. To keep it, give the provider `type: openai-responses`.",
  };
  const latest = repairs.at(-1);
  return (latest && notes[latest]) || undefined;
}
