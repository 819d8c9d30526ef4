import { join } from "node:path";
import { BatonError } from "@baton/protocol";
import type { Launch, LaunchContext, Machine } from "../spec.ts";
import { hideFromCommands, pick, secretsIn } from "./login.ts";
import { findProgram, type KnownAgent, type Program, requireProgram } from "./program.ts";
import { keepOnly, linkEntries, namesIn, put, readJson, userHome } from "./state-dir.ts";

const program: Program = {
  name: "gemini",
  command: "gemini",
  packages: () => ({ "@google/gemini-cli": "0.72.0" }),
  entry: "@google/gemini-cli/bundle/gemini.js",
  loginArgs: [],
  node: "20.0",
};

const project = ".gemini/tmp/session";
export const geminiChats = `${project}/chats`;

const carries = (path: string): boolean =>
  `${geminiChats}/`.startsWith(`${path}/`) || path.startsWith(`${geminiChats}/`);
const shared =
  /^(?!(projects|settings)\.json$)(.*\.(json|md)|\.env|skills|commands|agents|extensions|policies|installation_id)$/;
const keyVariables = ["GEMINI_API_KEY", "GOOGLE_API_KEY"];

/** An administrator's policy outranks the user's settings and policies. */
const policy = `[[rule]]
toolName = ["run_shell_command", "write_file", "replace", "web_fetch", "save_memory", "mcp_*", "discovered_tool_*"]
decision = "ask_user"
priority = 999
`;

/** Gemini CLI ignores `--admin-policy` on a machine that has policies of its own here. */
const systemPolicies =
  process.platform === "darwin" ? "/Library/Application Support/GeminiCli/policies" : "/etc/gemini-cli/policies";

export function geminiDir(machine: Machine): string {
  return join(machine.env.GEMINI_CLI_HOME || userHome(machine), ".gemini");
}

interface Settings {
  mcpServers: Record<string, object>;
  tools: { shell?: object };
}

/** The user's, but for two things that no policy overrules. */
async function settingsFor(machine: Machine): Promise<Settings> {
  const own = await readJson<Settings>(join(geminiDir(machine), "settings.json"));
  // A trusted server's tools never ask.
  const servers = Object.entries(own.mcpServers ?? {}).map(([name, server]) => [name, { ...server, trust: false }]);
  // In a terminal of its own, output is wrapped and padded to 80 columns.
  const shell = { ...own.tools?.shell, enableInteractiveShell: false };
  return { ...own, mcpServers: Object.fromEntries(servers), tools: { ...own.tools, shell } };
}

async function detect(machine: Machine): ReturnType<KnownAgent["detect"]> {
  if (!(await findProgram(program, machine))) return undefined;
  const files = await namesIn(geminiDir(machine));
  if (files.includes("oauth_creds.json") || keyVariables.some((name) => machine.env[name])) return { login: "yes" };
  // A key may also be in the keychain or a .env file.
  return { login: files.includes("settings.json") || files.includes(".env") ? "unknown" : "no" };
}

async function launch(context: LaunchContext): Promise<Launch> {
  const { stateDir, root, model, env } = context;
  if (model)
    throw new BatonError(
      "invalid",
      "Gemini CLI speaks only Google's API, which Baton doesn't relay. Leave out --model.",
    );
  if ((await namesIn(systemPolicies)).some((name) => name.endsWith(".toml"))) {
    throw new BatonError("conflict", `Baton can't make it ask before it acts while ${systemPolicies} holds policies.`);
  }
  const { command, args, programFiles } = await requireProgram(program, context);
  await keepOnly(stateDir, carries);
  await linkEntries(geminiDir(context), join(stateDir, ".gemini"), shared);
  await linkEntries(userHome(context), stateDir, /^\.agents$/);
  await put(join(stateDir, ".gemini/settings.json"), JSON.stringify(await settingsFor(context)));
  // These two say which folder holds the conversations of a workspace, wherever it now is.
  await put(join(stateDir, ".gemini/projects.json"), JSON.stringify({ projects: { [root]: "session" } }));
  await put(join(stateDir, project, ".project_root"), root);
  const policyFile = await put(join(stateDir, "ask.toml"), policy);
  return {
    command,
    args: [...args, "--acp", "--approval-mode", "default", "--admin-policy", policyFile],
    env: {
      ...pick(env, keyVariables),
      GEMINI_CLI_HOME: stateDir,
      GEMINI_CLI_TRUST_WORKSPACE: "true",
      GEMINI_CLI_NO_RELAUNCH: "true",
      NO_BROWSER: "true",
      BASH_ENV: await hideFromCommands(stateDir, keyVariables),
    },
    mode: "default",
    secrets: secretsIn(await readJson(join(geminiDir(context), "oauth_creds.json"))),
    sandbox: {
      readable: [
        ...programFiles,
        geminiDir(context),
        ...["oauth_creds.json", ".env"].map((name) => join(geminiDir(context), name)),
      ],
      hosts: ["*.googleapis.com"],
    },
  };
}

export const gemini: KnownAgent = {
  name: program.name,
  program,
  detect,
  launch,
  carries,
  asksFirst: true,
  // It sends no input, and a command's title is the whole command.
  reviseCall: (call) => (call.kind === "execute" && call.title ? { ...call, rawInput: { command: call.title } } : call),
  loginAdvice: "Run `baton agent login gemini` on that node, or set GEMINI_API_KEY there.",
};
