import * as acp from "@agentclientprotocol/sdk";
import { type Answer, callIdOf, type Pending, type Question } from "@baton/protocol";
import { fenced } from "./updates.ts";

export interface Editor {
  /** The session's id as the editor gave it, which may be a prefix. */
  sessionId: string;
  editor: acp.AgentContext;
  capabilities: acp.ClientCapabilities;
}

/** Undefined when the editor gave no answer. */
type Reply = Promise<Partial<Answer> | undefined>;

async function askApproval(
  { callId, summary, rules }: Pending,
  { sessionId, editor }: Editor,
  signal: AbortSignal,
): Reply {
  const covered = rules.join(", ");
  const options: (acp.PermissionOption & { optionId: Answer["decision"] })[] = [
    { optionId: "once", kind: "allow_once", name: "Allow" },
    { optionId: "session", kind: "allow_always", name: `Allow ${covered} in this session` },
    { optionId: "always", kind: "allow_always", name: `Allow ${covered} in every session` },
    { optionId: "deny", kind: "reject_once", name: "Deny" },
  ];
  const offered = options.filter(({ kind }) => covered || kind !== "allow_always");
  const toolCall: acp.ToolCallUpdate = {
    toolCallId: callIdOf(callId),
    title: summary.split("\n")[0] ?? "",
    content: [fenced(summary)],
  };
  const { outcome } = await editor.request(
    acp.methods.client.session.requestPermission,
    { sessionId, toolCall, options: offered },
    { cancellationSignal: signal },
  );
  if (outcome.outcome === "cancelled") return undefined;
  return { decision: offered.find(({ optionId }) => optionId === outcome.optionId)?.optionId ?? "deny" };
}

function fieldFor({ text: title, options, multiple }: Question): acp.ElicitationPropertySchema {
  if (options.length === 0) return { type: "string", title };
  return multiple
    ? { type: "array", title, items: { type: "string", enum: options } }
    : { type: "string", title, enum: options };
}

async function askQuestions(
  { questions }: Pending,
  { sessionId, editor, capabilities }: Editor,
  signal: AbortSignal,
): Reply {
  if (!capabilities.elicitation?.form) {
    return { decision: "deny", why: "The user's editor can't show questions. Ask in your reply, and end the turn." };
  }
  const properties = Object.fromEntries(questions.map((question, index) => [`q${index + 1}`, fieldFor(question)]));
  const required = Object.keys(properties);
  const message = questions.map(({ text }) => text).join("\n");
  const response = await editor.request(
    acp.methods.client.elicitation.create,
    { mode: "form", sessionId, message, requestedSchema: { type: "object", properties, required } },
    { cancellationSignal: signal },
  );
  if (!acp.CreateElicitationResponse.isAccept(response)) return { decision: "deny" };
  return {
    decision: "reply",
    replies: required.map((name) => ({ values: [response.content?.[name] ?? ""].flat().map(String) })),
  };
}

/** Puts a waiting call to the person at the editor. */
export function ask(call: Pending, editor: Editor, signal: AbortSignal): Reply {
  return (call.kind === "approval" ? askApproval : askQuestions)(call, editor, signal);
}
