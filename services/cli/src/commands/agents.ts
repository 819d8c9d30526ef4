import type { Command } from "commander";
import { addSessionFlags } from "../session-flags.ts";

/** The commands about Claude Code, Codex and the other outside agents. */
export function registerAgents(program: Command): void {
  const adopt = program
    .command("adopt")
    .description("take over a conversation that Claude Code, Codex, opencode or Gemini CLI had in this directory")
    .argument("[id]", "the agent's own id for it, or a prefix (default: the newest)");
  addSessionFlags(adopt)
    .option("--list", "only list the conversations")
    .option("-y, --yes", "take the newest and copy the directory without asking")
    .option("--prompt <text>", "go on with this prompt at once")
    .option("--detach", "don't wait for that prompt's turn")
    .option("--json", "print JSON")
    .action(async (id, flags) => (await import("../agents/adopt/adopt.ts")).adopt(id, flags));

  const agent = program.command("agent").description("install and list outside agents, such as Claude Code and Codex");
  agent
    .command("install")
    .description("fetch an agent into this home, for its node")
    .argument("<name...>", "claude, codex, opencode or gemini")
    .action(async (names) => (await import("../agents/install.ts")).install(names));
  agent
    .command("login")
    .description("run an agent's own login on this machine")
    .argument("<name>")
    .argument("[args...]", "passed on to it")
    .passThroughOptions()
    .action(async (name, args) => (await import("../agents/install.ts")).login(name, args));
  agent
    .command("list")
    .description("which nodes have which agents, and whether each is logged in")
    .option("--json", "print JSON")
    .action(async (flags) => (await import("../client/cluster/agents.ts")).listAgents(flags));
}
