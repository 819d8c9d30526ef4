import { posix } from "node:path";
import { pipeline } from "node:stream/promises";
import { type Client, connect } from "@baton/client";
import { BatonError, counted, type FileEntry, safeLine, safeText, treeOfTurn } from "@baton/protocol";
import prettyBytes from "pretty-bytes";
import { columns, type JsonFlag, note, print, printJson } from "../output/output.ts";

interface TurnFlag {
  turn?: number;
}

async function lookUp(
  client: Client,
  sessionId: string,
  given: string,
  { turn }: TurnFlag,
): Promise<[string, FileEntry[]]> {
  const session = await client.api.sessions.get({ sessionId });
  if (session.workspace?.kind === "shared")
    throw new BatonError("conflict", `This subagent works in the files of ${session.parentId}.`);
  if (turn !== undefined && turn > session.turn)
    throw new BatonError("invalid", `There is no turn ${turn}: the session has had ${counted(session.turn, "turn")}.`);
  const path = posix.join("/", given).replace(/^\/|\/$/g, "");
  return [path, await client.listFiles(session.id, path, treeOfTurn(session, turn))];
}

function rowOf({ path, kind, size, target }: FileEntry): string[] {
  const name = posix.basename(path);
  if (kind === "file") return [prettyBytes(size), name];
  return ["-", kind === "directory" ? `${name}/` : `${name} -> ${target}`];
}

export async function listFiles(sessionId: string, given = "", flags: JsonFlag & TurnFlag = {}): Promise<void> {
  const [path, entries] = await lookUp(connect(), sessionId, given, flags);
  if (flags.json) return printJson(entries.map(({ chunks: _, ...entry }) => entry));
  if (entries.length === 0) return note(`The stored files have nothing ${path ? `at ${safeLine(path)}` : "yet"}.`);
  print(columns(entries.map(rowOf), [0]).join("\n"));
}

async function* printable(chunks: AsyncIterable<Uint8Array>): AsyncGenerator<string> {
  const decoder = new TextDecoder();
  for await (const chunk of chunks) yield safeText(decoder.decode(chunk, { stream: true }));
}

export async function printFile(sessionId: string, given: string, flags: TurnFlag): Promise<void> {
  const client = connect();
  const [path, [entry]] = await lookUp(client, sessionId, given, flags);
  if (!entry) throw new BatonError("not_found", `The stored files have no ${path}. What git ignores is not stored.`);
  if (entry.path !== path) throw new BatonError("invalid", `${given} is a directory. \`baton files ls\` lists it.`);
  if (entry.kind !== "file") throw new BatonError("invalid", `${given} is a link to ${entry.target}.`);
  const content = client.readFile(sessionId, entry);
  await pipeline(process.stdout.isTTY ? printable(content) : content, process.stdout, { end: false });
}
