import { execFile } from "node:child_process";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import type { Launch, LaunchContext, Machine, RelayedModel } from "../spec.ts";
import { hideFromCommands, pick, secretsIn } from "./login.ts";
import { type Permissions, permissionsFor } from "./opencode-permissions.ts";
import { findProgram, type KnownAgent, type Program, requireProgram } from "./program.ts";
import { keepOnly, linkEntries, readJson, userHome } from "./state-dir.ts";

const program: Program = {
  name: "opencode",
  command: "opencode",
  // The package `opencode-ai` holds only a script that picks one of these and runs it.
  packages(): Record<string, string> {
    const { header } = process.report.getReport() as { header: { glibcVersionRuntime?: string } };
    const isMusl = process.platform === "linux" && !header.glibcVersionRuntime;
    const build = [process.platform, process.arch, process.arch === "x64" && "baseline", isMusl && "musl"];
    return { opencode: `npm:opencode-${build.filter(Boolean).join("-")}@1.19.5` };
  },
  entry: "opencode/bin/opencode",
  loginArgs: ["auth", "login"],
};

export const opencodeDatabase = "opencode.db";

const carries = (path: string): boolean => path === opencodeDatabase || path === `${opencodeDatabase}-wal`;

interface Config {
  permission?: Permissions;
  agent?: Record<string, { permission?: Permissions }>;
}

function xdgDir(machine: Machine, kind: "CONFIG" | "DATA"): string {
  const fallback = join(userHome(machine), kind === "DATA" ? ".local/share" : ".config");
  return join(machine.env[`XDG_${kind}_HOME`] || fallback, "opencode");
}

export const opencodeDir = (machine: Machine): string => xdgDir(machine, "DATA");
const loginFile = (machine: Machine): string => join(opencodeDir(machine), "auth.json");
const keyVariables = ({ env }: Machine): string[] =>
  Object.keys(env).filter((name) => /^(?!BATON_)\w+_API_KEY$/.test(name));

/** The user's and the project's, from weakest to strongest. */
async function readConfigs(context: LaunchContext): Promise<Config[]> {
  const dirs: string[] = [];
  for (let dir = context.root; dir !== dirname(dir); dir = dirname(dir)) dirs.unshift(dir, join(dir, ".opencode"));
  const files = [xdgDir(context, "CONFIG"), ...dirs].flatMap((dir) => [
    join(dir, "opencode.json"),
    join(dir, "opencode.jsonc"),
  ]);
  return Promise.all(files.map(readJson<Config>));
}

function relayConfig({ id, type, baseUrl, token }: RelayedModel): object {
  const npm = { anthropic: "anthropic", openai: "openai-compatible", "openai-responses": "openai" }[type];
  const options = { baseURL: type === "anthropic" ? `${baseUrl}/v1` : baseUrl, apiKey: token };
  const provider = { baton: { npm: `@ai-sdk/${npm}`, options, models: { [id]: {} } } };
  return { provider, enabled_providers: ["baton"], model: `baton/${id}`, small_model: `baton/${id}` };
}

/**
 * opencode refuses a conversation whose directory is gone. Its program is also Bun, which edits the database in 10 ms
 * where `opencode db` takes a second.
 */
async function relocate(binary: string, { stateDir, root }: LaunchContext): Promise<void> {
  const script = `const db = new (require("bun:sqlite").Database)("${opencodeDatabase}");
    db.run("update session set directory = ?", [process.env.ROOT]); db.close();`;
  await promisify(execFile)(binary, ["-e", script], {
    cwd: stateDir,
    env: { BUN_BE_BUN: "1", ROOT: root, HOME: stateDir },
  });
}

/** The sandbox lets it write nothing in the user's home but the login. */
async function confinedDirs(context: LaunchContext): Promise<Record<string, string>> {
  const { stateDir } = context;
  const logins = context.model ? /^mcp-auth\.json$/ : /^(mcp-)?auth\.json$/;
  await linkEntries(xdgDir(context, "DATA"), join(stateDir, "DATA/opencode"), logins);
  await linkEntries(xdgDir(context, "CONFIG"), join(stateDir, "CONFIG/opencode"), /^(?!\.gitignore$)/);
  return Object.fromEntries(
    ["DATA", "CONFIG", "STATE", "CACHE"].map((kind) => [`XDG_${kind}_HOME`, join(stateDir, kind)]),
  );
}

async function detect(machine: Machine): ReturnType<KnownAgent["detect"]> {
  if (!(await findProgram(program, machine))) return undefined;
  const hasLogin = Object.keys(await readJson(loginFile(machine))).length + keyVariables(machine).length > 0;
  // Its config may name a provider that needs no login.
  return { login: hasLogin ? "yes" : "unknown" };
}

async function launch(context: LaunchContext): Promise<Launch> {
  const { stateDir, model, env, resume, root, level, confined } = context;
  const [{ command, programFiles }, configs] = await Promise.all([
    requireProgram(program, context),
    readConfigs(context),
  ]);
  await keepOnly(stateDir, carries);
  if (resume && resume.root !== root) await relocate(command, context);
  const agentWith = (name: string, instead: "ask" | "deny"): object => {
    const users = [...configs.map((own) => own.permission), ...configs.map((own) => own.agent?.[name]?.permission)];
    // It doesn't ask about a line that is only a redirection, such as `> file`.
    if (level === "read-only") users.push({ bash: "deny" });
    const permission = permissionsFor(
      users.filter((own) => own !== undefined),
      instead,
    );
    return { permission, ...(model && { model: `baton/${model.id}` }) };
  };
  const config = {
    ...(model && relayConfig(model)),
    default_agent: "build",
    agent: { build: agentWith("build", "ask"), explore: agentWith("explore", "deny"), title: { disable: true } },
    experimental: { continue_loop_on_deny: true },
    shell: "bash",
    snapshot: false,
    autoupdate: false,
  };
  const own = {
    ...(model ? {} : pick(env, keyVariables(context))),
    OPENCODE_DB: join(stateDir, opencodeDatabase),
    OPENCODE_CONFIG_CONTENT: JSON.stringify(config),
    // It also serves its whole API on a loopback port, to every user of the machine unless there is a password.
    OPENCODE_SERVER_PASSWORD: crypto.randomUUID(),
  };
  const secrets = secretsIn(await readJson(loginFile(context)));
  return {
    command,
    args: ["acp"],
    env: {
      ...own,
      ...(confined && (await confinedDirs(context))),
      BASH_ENV: await hideFromCommands(stateDir, Object.keys(own)),
    },
    mode: "build",
    secrets,
    sandbox: {
      readable: [...programFiles, xdgDir(context, "CONFIG"), join(opencodeDir(context), "mcp-auth.json")],
      hidden: model ? [loginFile(context)] : [],
      writable: secrets.length > 0 && !model ? [loginFile(context)] : [],
      hosts: model
        ? []
        : [
            "opencode.ai",
            "*.opencode.ai",
            "api.anthropic.com",
            "api.openai.com",
            "auth.openai.com",
            "chatgpt.com",
            "openrouter.ai",
          ],
    },
  };
}

export const opencode: KnownAgent = {
  name: program.name,
  program,
  detect,
  launch,
  carries,
  asksFirst: true,
  loginAdvice: "Run `baton agent login opencode` on that node, or pass --model.",
};
