import { symlink } from "node:fs/promises";
import { join } from "node:path";
import { BatonError } from "@baton/protocol";
import type { Launch, LaunchContext, Machine, RelayedModel } from "../spec.ts";
import { hideFromCommands, pick, secretsIn } from "./login.ts";
import { findProgram, type KnownAgent, type Program, requireProgram } from "./program.ts";
import { keepOnly, linkEntries, readJson, userHome } from "./state-dir.ts";

const program: Program = {
  name: "claude",
  command: "claude-agent-acp",
  packages: () => ({ "@agentclientprotocol/claude-agent-acp": "0.117.1" }),
  entry: "@agentclientprotocol/claude-agent-acp/dist/index.js",
  loginArgs: ["--cli", "auth", "login"],
  node: "22.0",
};

/** Claude Code names this folder after the workspace's path unless it is told a name, and that path changes. */
export const claudeProject = "session";

const carries = (path: string): boolean => /^(projects|tasks|plans)(\/|$)/.test(path);
const shared = /^(settings\.json|.*\.md|rules|skills|commands|agents|workflows|plugins|hooks|output-styles)$/;
const keyVariables = ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"];
const cloudVariables = ["CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY"];

/** An `ask` rule outranks every `allow`, whether in a settings file, a skill or a PreToolUse hook. */
const toolsWithEffects = [
  ...["Bash", "PowerShell", "Monitor", "Edit", "Write", "NotebookEdit", "WebFetch", "mcp__*"],
  ...["Workflow", "EnterWorktree", "ExitWorktree", "CronCreate", "RemoteTrigger", "DesignSync"],
];

export function claudeDir(machine: Machine): string {
  return machine.env.CLAUDE_CONFIG_DIR || join(userHome(machine), ".claude");
}

const credentialsFile = (machine: Machine): string => join(claudeDir(machine), ".credentials.json");

function accountFile(machine: Machine): string {
  return join(machine.env.CLAUDE_CONFIG_DIR || userHome(machine), ".claude.json");
}

async function readLogin(machine: Machine): Promise<{ isStored: boolean; isInAccount: boolean; secrets: string[] }> {
  const [credentials, account, settings] = await Promise.all([
    readJson<{ claudeAiOauth: object }>(credentialsFile(machine)),
    readJson<{ oauthAccount: object; primaryApiKey: string }>(accountFile(machine)),
    readJson<{ apiKeyHelper: string; env: NodeJS.ProcessEnv }>(join(claudeDir(machine), "settings.json")),
  ]);
  const { primaryApiKey, oauthAccount } = account;
  const configured = pick(settings.env ?? {}, [...keyVariables, ...cloudVariables]);
  // macOS keeps the tokens in the keychain, and only the account's name in a file.
  const inKeychain = process.platform === "darwin" && oauthAccount;
  return {
    isStored: Boolean(
      credentials.claudeAiOauth || inKeychain || primaryApiKey || settings.apiKeyHelper || Object.keys(configured)[0],
    ),
    isInAccount: Boolean(primaryApiKey),
    secrets: secretsIn([credentials, { primaryApiKey }, configured]),
  };
}

function relayEnv({ id, type, baseUrl, token }: RelayedModel): Record<string, string> {
  if (type !== "anthropic") {
    throw new BatonError(
      "invalid",
      `Claude Code speaks only Anthropic's API, and the provider of ${id} is of type ${type}.`,
    );
  }
  const models = ["OPUS", "SONNET", "HAIKU", "FABLE"].map((size) => `ANTHROPIC_DEFAULT_${size}_MODEL`);
  return {
    ...Object.fromEntries([...keyVariables, ...cloudVariables].map((name) => [name, ""])),
    ...Object.fromEntries(["ANTHROPIC_MODEL", "CLAUDE_CODE_SUBAGENT_MODEL", ...models].map((name) => [name, id])),
    ANTHROPIC_BASE_URL: baseUrl,
    ANTHROPIC_AUTH_TOKEN: token,
    CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
  };
}

async function detect(machine: Machine): ReturnType<KnownAgent["detect"]> {
  if (!(await findProgram(program, machine))) return undefined;
  const inEnv = Object.keys(pick(machine.env, [...keyVariables, ...cloudVariables])).length > 0;
  return { login: inEnv || (await readLogin(machine)).isStored ? "yes" : "no" };
}

async function launch(context: LaunchContext): Promise<Launch> {
  const { stateDir, model, env } = context;
  const relayed = model && relayEnv(model);
  const [{ command, args, programFiles }, login] = await Promise.all([
    requireProgram(program, context),
    readLogin(context),
  ]);
  await keepOnly(stateDir, carries);
  await linkEntries(claudeDir(context), stateDir, shared);
  // A hidden file would read as a broken one.
  if (!(model && context.confined && login.isInAccount))
    await symlink(accountFile(context), join(stateDir, ".claude.json"));
  const settings = {
    permissions: { ask: toolsWithEffects, defaultMode: "default" },
    sandbox: { autoAllowBashIfSandboxed: false },
    // The user's settings may name another endpoint, and they outrank the environment.
    ...(relayed && { env: relayed, apiKeyHelper: "" }),
  };
  return {
    command,
    args,
    env: {
      // A key that is there for Baton's own agent would outrank the user's subscription.
      ...(relayed ?? (login.isStored ? {} : pick(env, keyVariables))),
      CLAUDE_CONFIG_DIR: stateDir,
      // The login is read and refreshed in place, under its own lock. Empty means the default place.
      CLAUDE_SECURESTORAGE_CONFIG_DIR: model ? stateDir : (env.CLAUDE_CONFIG_DIR ?? ""),
      CLAUDE_CODE_PROJECT_DIR_NAME: claudeProject,
      CLAUDE_CODE_EAGER_FLUSH: "1",
      CLAUDE_ENV_FILE: await hideFromCommands(stateDir, [...keyVariables, "CLAUDE_CONFIG_DIR"]),
      // Work that outlasts the turn would have nobody to ask, and no checkpoint.
      CLAUDE_CODE_DISABLE_BACKGROUND_TASKS: "1",
      CLAUDE_CODE_DISABLE_CRON: "1",
      DISABLE_AUTOUPDATER: "1",
    },
    mode: "default",
    meta: { claudeCode: { options: { settings, allowDangerouslySkipPermissions: false } } },
    secrets: login.secrets,
    sandbox: {
      readable: [
        ...programFiles,
        claudeDir(context),
        accountFile(context),
        ...(model ? [] : [credentialsFile(context)]),
      ],
      hidden: model ? [credentialsFile(context), ...(login.isInAccount ? [accountFile(context)] : [])] : [],
      hosts: model ? [] : ["api.anthropic.com"],
    },
  };
}

export const claude: KnownAgent = {
  name: program.name,
  program,
  detect,
  launch,
  carries,
  asksFirst: true,
  costIsPerProcess: true,
  loginAdvice: "Run `baton agent login claude` on that node, or pass --model.",
};
