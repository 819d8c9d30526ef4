import { posix } from "node:path";
import type { Client } from "@baton/client";
import { BatonError, limits, loadAttachment, type Outgoing_File, type Session } from "@baton/protocol";
import { marked } from "marked";

/** Replies often link to the source files that they mention. Those are not meant as attachments, and these are. */
const deliverable = /\.(png|jpe?g|gif|webp|svg|pdf|csv|docx|xlsx|pptx|od[tsp]|epub|zip|t?gz|mp[34]|mov|webm|wav|ogg)$/i;

function decoded(href: string): string {
  try {
    return decodeURI(href);
  } catch {
    return href;
  }
}

/** The paths of the files that a reply embeds, or links to as something to open on a phone. */
export function filesIn(markdown: string): string[] {
  const paths = new Set<string>();
  if (!markdown.includes("](")) return [];
  void marked.walkTokens(marked.lexer(markdown), (token) => {
    if (token.type !== "image" && !(token.type === "link" && deliverable.test(token.href))) return;
    const path = decoded(token.href).replace(/^(file:\/\/|sandbox:)/, "");
    if (path && !/^([a-z][a-z\d+.-]*:|\/\/)/i.test(path)) paths.add(path);
  });
  return [...paths].filter((path) => path.length <= 1000);
}

/** A path in the session's workspace, as it was when `turn` ended. */
export function fileOf({ id, workspace }: Session, turn: number, path: string): Outgoing_File {
  const dir = workspace?.dir && `${workspace.dir}/`;
  // A workspace that Baton made is named after its session.
  const relative = dir && path.startsWith(dir) ? path.slice(dir.length) : (path.split(`/${id}/`)[1] ?? path);
  return { sessionId: id, tree: `turn:${turn}`, path: posix.normalize(relative) };
}

/** Reads a checkpoint, so nothing outside the workspace, and nothing that git ignores, can be sent. */
export async function loadFile(client: Client, { sessionId, tree, path }: Outgoing_File): Promise<Uint8Array> {
  const entry = (await client.tree(sessionId, tree)).get(path);
  if (entry?.kind !== "file")
    throw new BatonError("not_found", "It is not among the workspace's files, or git ignores it.");
  if (entry.size === 0) throw new BatonError("invalid", "It is empty.");
  if (entry.size > limits.maxSentFileBytes)
    throw new BatonError("too_large", `It is over ${limits.maxSentFileBytes / 1e6} MB.`);
  return loadAttachment(client.blobs(sessionId), { name: path, mediaType: "", size: entry.size, chunks: entry.chunks });
}
