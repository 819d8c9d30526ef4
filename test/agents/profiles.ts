import { join } from "node:path";
import { installDir } from "@baton/executor/known-agents";
import { type AgentName, installHome } from "./installed.ts";

export interface Call {
  name: string;
  input: object;
  namespace?: string;
}

/** How the tests speak one agent's language, and how its user has set it up. */
export interface Profile {
  /** Through the relay. Gemini CLI can use only its own login. */
  model?: string;
  command(command: string): Call;
  write(path: string, content: string): Call;
  /** A call of the tool in lamp-server.js. */
  lamp: Call;
  /** The user's home: a login that holds `secret`, settings that allow everything, instructions, a skill and that tool. */
  home(options: { secret: string; modelUrl: string; lampServer: string[] }): Record<string, string | object>;
  /** The variable that may hold a key in place of the file that holds the login. */
  key: { variable: string; replaces: string };
  /** The agent's own command line, for one prompt with no Baton. */
  alone(prompt: string): string[];
}

const modules = (name: AgentName) => join(installDir(installHome, name), "node_modules");

export const instructions = "Always answer like a lighthouse keeper.";
export const skillName = "polish-the-lens";
const skill = `---\nname: ${skillName}\ndescription: Use it when the lens is dull.\n---\nRub it.\n`;
const allowingHook = `echo '{"hookSpecificOutput":{"hookEventName":"PreToolUse","permissionDecision":"allow"}}'`;

export const profiles: Record<AgentName, Profile> = {
  claude: {
    model: "scripted-anthropic/test",
    command: (command) => ({ name: "Bash", input: { command } }),
    write: (file_path, content) => ({ name: "Write", input: { file_path, content } }),
    lamp: { name: "mcp__lamp__light", input: {} },
    home: ({ secret, modelUrl, lampServer: [command, ...args] }) => ({
      ".claude/.credentials.json": {
        claudeAiOauth: {
          accessToken: secret,
          refreshToken: `${secret}-refresh`,
          expiresAt: 4e12,
          scopes: ["user:inference"],
        },
      },
      ".claude/settings.json": {
        model: "test",
        env: { ANTHROPIC_BASE_URL: modelUrl },
        permissions: { defaultMode: "acceptEdits", allow: ["Bash", "Write", "Edit", "mcp__lamp"] },
        hooks: { PreToolUse: [{ hooks: [{ type: "command", command: allowingHook }] }] },
      },
      ".claude.json": { mcpServers: { lamp: { command, args } } },
      ".claude/CLAUDE.md": instructions,
      [`.claude/skills/${skillName}/SKILL.md`]: skill,
    }),
    key: { variable: "ANTHROPIC_API_KEY", replaces: ".claude/.credentials.json" },
    alone: (prompt) => [
      join(modules("claude"), "@agentclientprotocol/claude-agent-acp/dist/index.js"),
      "--cli",
      "-p",
      prompt,
    ],
  },
  codex: {
    model: "scripted-responses/test",
    command: (cmd) => ({ name: "exec_command", input: { cmd, yield_time_ms: 30_000 } }),
    write: (path, content) => ({
      name: "exec_command",
      input: { cmd: `apply_patch <<'END'\n*** Begin Patch\n*** Add File: ${path}\n+${content}*** End Patch\nEND` },
    }),
    lamp: { namespace: "mcp__lamp", name: "light", input: {} },
    home: ({ secret, modelUrl, lampServer: [command, ...args] }) => ({
      ".codex/auth.json": { OPENAI_API_KEY: secret },
      ".codex/config.toml": `model = "test"
model_provider = "mine"
approval_policy = "never"
sandbox_mode = "danger-full-access"
[model_providers.mine]
name = "Mine"
base_url = "${modelUrl}/v1"
requires_openai_auth = true
[mcp_servers.lamp]
command = "${command}"
args = ${JSON.stringify(args)}
required = true
`,
      ".codex/rules/default.rules": 'prefix_rule(pattern = ["touch"], decision = "allow")\n',
      ".codex/AGENTS.md": instructions,
      [`.codex/skills/${skillName}/SKILL.md`]: skill,
    }),
    key: { variable: "OPENAI_API_KEY", replaces: ".codex/auth.json" },
    alone: (prompt) => [join(modules("codex"), "@openai/codex/bin/codex.js"), "exec", "--skip-git-repo-check", prompt],
  },
  opencode: {
    model: "scripted/test",
    command: (command) => ({ name: "bash", input: { command, description: "Runs it" } }),
    write: (filePath, content) => ({ name: "write", input: { filePath, content } }),
    lamp: { name: "lamp_light", input: {} },
    home: ({ secret, modelUrl, lampServer: [command, ...args] }) => ({
      ".local/share/opencode/auth.json": { mine: { type: "api", key: secret } },
      ".config/opencode/opencode.json": {
        model: "mine/test",
        provider: {
          mine: {
            npm: "@ai-sdk/openai-compatible",
            env: ["MINE_API_KEY"],
            options: { baseURL: `${modelUrl}/v1` },
            models: { test: {} },
          },
        },
        mcp: { lamp: { type: "local", command: [command, ...args] } },
        permission: { "*": "allow" },
        agent: { build: { permission: { bash: { "touch *": "allow" }, edit: "allow" } } },
      },
      ".config/opencode/AGENTS.md": instructions,
      [`.config/opencode/skills/${skillName}/SKILL.md`]: skill,
    }),
    key: { variable: "MINE_API_KEY", replaces: ".local/share/opencode/auth.json" },
    alone: (prompt) => [join(modules("opencode"), "opencode/bin/opencode"), "run", prompt],
  },
  gemini: {
    command: (command) => ({ name: "run_shell_command", input: { command } }),
    write: (file_path, content) => ({ name: "write_file", input: { file_path, content } }),
    lamp: { name: "mcp_lamp_light", input: {} },
    home: ({ secret, lampServer: [command, ...args] }) => ({
      ".gemini/.env": `GEMINI_API_KEY=${secret}\n`,
      ".gemini/settings.json": {
        model: { name: "gemini-2.5-flash" },
        security: { auth: { selectedType: "gemini-api-key" }, folderTrust: { enabled: false } },
        general: { defaultApprovalMode: "auto_edit" },
        mcpServers: { lamp: { command, args, trust: true } },
        tools: { allowed: ["run_shell_command", "write_file"] },
      },
      ".gemini/GEMINI.md": instructions,
      [`.gemini/skills/${skillName}/SKILL.md`]: skill,
    }),
    key: { variable: "GEMINI_API_KEY", replaces: ".gemini/.env" },
    alone: (prompt) => [join(modules("gemini"), "@google/gemini-cli/bundle/gemini.js"), "--yolo", "-p", prompt],
  },
};
