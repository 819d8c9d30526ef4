import { claude } from "./claude.ts";
import { codex } from "./codex.ts";
import { gemini } from "./gemini.ts";
import { opencode } from "./opencode.ts";
import type { KnownAgent } from "./program.ts";

export { claudeDir, claudeProject } from "./claude.ts";
export { codexDir } from "./codex.ts";
export { geminiChats, geminiDir } from "./gemini.ts";
export { opencodeDatabase, opencodeDir } from "./opencode.ts";
export { fetchedNode, installDir, type KnownAgent, type Program, requireProgram } from "./program.ts";
export { namesIn, put, readJson, readText } from "./state-dir.ts";

/** The agents that need no config. */
export const knownAgents: readonly KnownAgent[] = [claude, codex, opencode, gemini];
