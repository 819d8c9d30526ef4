import { BatonError, messageOf, safeLine } from "@baton/protocol";
import { columns, note } from "../../client/output/output.ts";
import { ago } from "../../client/output/time.ts";
import { askLine, atTerminal } from "../../client/turn/ask.ts";
import { knownAgent } from "../known.ts";
import { claudeConversations } from "./claude.ts";
import { codexConversations } from "./codex.ts";
import type { Conversation, Finder } from "./conversation.ts";
import { geminiConversations } from "./gemini.ts";
import { opencodeConversations } from "./opencode.ts";

export interface Candidate {
  agent: string;
  title: string;
  conversation: Conversation;
}

const finders: Record<string, Finder> = {
  claude: claudeConversations,
  codex: codexConversations,
  opencode: opencodeConversations,
  gemini: geminiConversations,
};

const listedConversations = 10;

/** Newest first. One with no prompt is an agent that was opened and closed. */
export async function findCandidates(dir: string, only: string | undefined, prefix = ""): Promise<Candidate[]> {
  const ofAgent = async ([agent, find]: [string, Finder]): Promise<Omit<Candidate, "title">[]> => {
    const conversations = await find(dir).catch((error: unknown) => {
      if (only) throw error;
      note(`The conversations of ${agent} can't be read. ${messageOf(error)}`);
      return [];
    });
    return conversations.filter(({ id }) => id.startsWith(prefix)).map((conversation) => ({ agent, conversation }));
  };
  const wanted = Object.entries(finders).filter(([agent]) => !only || agent === knownAgent(only.toLowerCase()).name);
  const all = (await Promise.all(wanted.map(ofAgent))).flat();
  const candidates: Candidate[] = [];
  for (const found of all.sort((a, b) => b.conversation.updatedAtMs - a.conversation.updatedAtMs)) {
    const title = safeLine((await found.conversation.title()).trim(), 60);
    if (title) candidates.push({ ...found, title });
  }
  if (candidates.length > 0) return candidates;
  const what = `${only ?? "Claude Code, Codex, opencode or Gemini CLI"}${prefix && ` whose id begins with ${prefix}`}`;
  throw new BatonError("not_found", `There is no conversation of ${what} in ${dir}.`);
}

export function describeCandidates(candidates: readonly Candidate[]): string {
  const rows = candidates.map(({ agent, title, conversation }, index) => [
    index + 1,
    agent,
    conversation.id,
    ago(conversation.updatedAtMs),
    title,
  ]);
  return columns(rows, [0]).join("\n");
}

/** The one that the id names, or else the one that the user picks, which is the newest by default. */
export async function choose(candidates: Candidate[], id: string | undefined, yes = false): Promise<Candidate> {
  const listed = candidates.slice(0, listedConversations);
  if (id && listed.length > 1) {
    throw new BatonError(
      "invalid",
      `Several conversations begin with ${id}. Type more of the id.\n${describeCandidates(listed)}`,
    );
  }
  if (!id) note(describeCandidates(listed));
  if (candidates.length > listed.length) note("`baton adopt --list` shows the older ones.");
  const reply = listed.length > 1 && atTerminal && !yes ? await askLine("Adopt which? [1] ") : "";
  const chosen = reply === undefined ? undefined : listed[Number(reply || 1) - 1];
  if (chosen) return chosen;
  throw new BatonError("invalid", `Give a number from 1 to ${listed.length}. Nothing was changed.`);
}
