import type { Message, ToolSpec } from "@baton/protocol";
import { isBlank } from "./history.ts";
import { isObject, parseJson } from "./json.ts";
import type { ReplyBuilder } from "./reply-builder.ts";
import type { Target } from "./target.ts";

/** A reply that arrived whole, but that would end the turn with nothing done or said. */
export interface Unusable {
  /** Follows the model's name in a sentence. */
  problem: string;
  /** For the user, once the model has been told in vain. */
  advice: string;
  /** Added to the request that asks again. They are never logged. */
  correction: Message[];
}

const otherModel = "Send /continue to try again, or pick another model with /model.";
const serverAdvice =
  "Its server isn't turning them into calls. Start llama.cpp with --jinja, or vLLM with --enable-auto-tool-choice " +
  "and --tool-call-parser; with Ollama or LM Studio, pick a model that supports tools.";

/** Gemini's reasons, then Anthropic's. */
const brokenCall = /function_call_filter|malformed_function_call|unexpected_tool_call|schema_enforcement_failed/i;

const tell = (text: string): Message => ({ role: "user", text: `<context>${text}</context>`, images: [] });

export function unusable(reply: ReplyBuilder, tools: readonly ToolSpec[], target: Target): Unusable | undefined {
  const { text, calls, finishReason, cutOff } = reply;
  if (brokenCall.test(finishReason)) {
    const correction = [tell("Your last tool call was malformed, and nothing ran. Make it again, with valid JSON.")];
    return {
      problem: `wrote a tool call that its provider rejected (${finishReason})`,
      advice: otherModel,
      correction,
    };
  }
  if (calls.length > 0 || cutOff) return undefined;
  if (isBlank(text)) {
    const correction = [tell("Your last reply was empty. Go on with the task, or give your answer.")];
    return { problem: `sent an empty reply (${finishReason})`, advice: otherModel, correction };
  }
  // The vendors' own servers always parse calls, so what looks like one there is an example.
  if (target.traits.official || !endsWithCall(text, tools)) return undefined;
  return {
    problem: "wrote a tool call as text, which Baton never runs",
    advice: serverAdvice,
    correction: [
      { role: "assistant", text, thinking: "", opaque: "", calls: [] },
      tell(
        "You wrote a tool call as text, so nothing ran. Make the call through the tool interface. " +
          "If it was only an example, give the reply again and end it with a sentence.",
      ),
    ],
  };
}

/** How the chat templates of Qwen, Llama, Mistral, DeepSeek, Gemma, GLM and gpt-oss open a call. */
const callOpening =
  /<tool_call>|<function[= ]|<invoke name=|\[TOOL_CALLS\]|<\|python_tag\|>|<[|｜]tool[_▁]call|```tool_(code|call)|to=functions\./;

/** A model that means to call stops at its call, while one that gives an example goes on to explain it. */
function endsWithCall(reply: string, tools: readonly ToolSpec[]): boolean {
  const text = reply.trimEnd();
  if (!/[>}\]`]$/.test(text)) return false;
  const opening = callOpening.exec(text);
  if (opening && text[opening.index - 1] !== "`") {
    const words = new Set(text.slice(opening.index, opening.index + 200).split(/[^\w-]+/));
    if (tools.some(({ name }) => words.has(name))) return true;
  }
  const unfenced = text.replace(/```$/, "");
  // The JSON is the rest of the reply from the start of a line, or only its last line.
  const starts = [unfenced.search(/^[[{]/m), unfenced.trimEnd().lastIndexOf("\n") + 1];
  return starts.some((start) => {
    const [call] = [parseJson(unfenced.slice(Math.max(start, 0)))].flat();
    const named = isObject(call) && isObject(call.function) ? call.function : call;
    if (!isObject(named) || "description" in named || !("arguments" in named || "parameters" in named)) return false;
    return tools.some(({ name }) => name === named.name);
  });
}
