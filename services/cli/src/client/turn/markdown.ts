import type { Archive, Session } from "@baton/protocol";
import { type CallItem, describeStatusEvent, senderToShow, Transcript, type TranscriptItem } from "@baton/transcript";

/** With a fence longer than any that the text holds. */
function fenced(text: string, language = ""): string {
  const longest = (text.match(/`+/g) ?? []).reduce((most, run) => Math.max(most, run.length), 2);
  const fence = "`".repeat(longest + 1);
  return `${fence}${language}\n${text.trimEnd()}\n${fence}`;
}

function literal(text: string): string {
  return text.replace(/[\\`*_[\]<>&#~|]/g, "\\$&").replace(/\s+/g, " ");
}

function callBlocks({ name, input, result }: CallItem): string[] {
  const outcome = result?.diff ? fenced(result.diff, "diff") : result?.output ? fenced(result.output) : "";
  return [
    `**${literal(name)}** (${result?.backgroundId ? "went to the background" : (result?.status ?? "running")})`,
    fenced(JSON.stringify(input ?? {}, null, 2), "json"),
    outcome,
  ];
}

function blocks(item: TranscriptItem, session: Session): string[] {
  if (item.type === "call") return callBlocks(item);
  if (item.type === "assistant_message") return [item.text.trimEnd()];
  if (item.type === "user_message") {
    const files = item.attachments.map(({ name }) => `Attached: ${literal(name)}`);
    return [
      `## ${literal(senderToShow(item, session)) || "User"}`,
      item.text.trimEnd().replace(/^/gm, "> "),
      ...files,
      "## Agent",
    ];
  }
  const aside = describeStatusEvent(item);
  return aside ? [`*${literal(aside.trim())}*`] : [];
}

export function archiveMarkdown({ session, records }: Archive): string {
  const transcript = new Transcript();
  for (const record of records) transcript.apply(record);
  const heading = [
    `# ${literal(session.title || "Untitled")}`,
    `Session ${session.id}, begun ${new Date(session.createdAtMs).toISOString()}.`,
  ];
  return [...heading, ...transcript.items.flatMap((item) => blocks(item, session))].filter(Boolean).join("\n\n");
}
