import {
  existsSync,
  lstatSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  realpathSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { installDir, type KnownAgent, knownAgents } from "./index.ts";
import { permissionsFor } from "./opencode-permissions.ts";
import { readText } from "./state-dir.ts";

// `npm run test:agents` tries the real programs. Here they are empty files, which nothing runs.

const secret = "canary-0123456789";
const logins: Record<string, [string, object]> = {
  claude: [".claude/.credentials.json", { claudeAiOauth: { accessToken: secret } }],
  codex: [".codex/auth.json", { tokens: { refresh_token: secret } }],
  opencode: [".local/share/opencode/auth.json", { anthropic: { type: "oauth", refresh: secret } }],
  gemini: [".gemini/oauth_creds.json", { refresh_token: secret }],
};

function write(path: string, text = "") {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, text);
}

function machineFor({ name, program }: KnownAgent) {
  const base = realpathSync(mkdtempSync(join(tmpdir(), "baton-known-")));
  onTestFinished(() => rmSync(base, { recursive: true }));
  const [home, user, stateDir] = [join(base, "home"), join(base, "user"), join(base, "state")] as const;
  mkdirSync(stateDir);
  const [file, login] = logins[name] as [string, object];
  return {
    context: {
      readText,
      home,
      env: { HOME: user, PATH: "", CODEX_PATH: "codex" },
      root: base,
      stateDir,
      level: "ask",
      confined: false,
    } as const,
    install: () => write(join(installDir(home, name), "node_modules", program.entry)),
    logIn: () => write(join(user, file), `\uFEFF${JSON.stringify(login)}\r\n`),
  };
}

test.each(knownAgents)("$name is found once it is installed, and so is its login", async (agent) => {
  const { context, install, logIn } = machineFor(agent);
  expect(await agent.detect(context)).toBeUndefined();
  await expect(agent.launch(context)).rejects.toThrow(`baton agent install ${agent.name}`);
  install();
  expect((await agent.detect(context))?.login).toMatch(/no|unknown/);
  logIn();
  expect(await agent.detect(context)).toEqual({ login: "yes" });
});

test.each(knownAgents)("$name carries no link and no login, and starts from nothing that a run left", async (agent) => {
  const { context, install, logIn } = machineFor(agent);
  const { stateDir, root } = context;
  install();
  logIn();
  write(join(root, "precious"), "mine");
  write(join(stateDir, "settings.json"), "planted");
  for (const name of ["hide-keys.sh", "codex", "ask.toml", "projects", "sessions"])
    symlinkSync(join(root, "precious"), join(stateDir, name));

  expect((await agent.launch(context)).secrets).toEqual([secret]);
  expect([readFileSync(join(root, "precious"), "utf8"), existsSync(join(stateDir, "settings.json"))]).toEqual([
    "mine",
    false,
  ]);
  const carried = (readdirSync(stateDir, { recursive: true }) as string[]).filter(agent.carries);
  expect(carried.filter((path) => !lstatSync(join(stateDir, path)).isDirectory())).toEqual([]);
});

test.each([
  ["claude", "openai", "only Anthropic's API"],
  ["codex", "anthropic", "only OpenAI's Responses API"],
  ["gemini", "openai", "Leave out --model"],
] as const)("%s refuses a model of type %s", async (name, type, cause) => {
  const agent = knownAgents.find((known) => known.name === name) as KnownAgent;
  const model = { id: "m", type, baseUrl: "", token: "" };
  await expect(agent.launch({ ...machineFor(agent).context, model })).rejects.toThrow(cause);
});

test.each([
  [[], "bash", "ls", "ask"],
  [[], "read", "a.ts", "allow"],
  [[], "read", ".env", "ask"],
  [["allow"], "an_mcp_tool", "*", "ask"],
  [["allow"], "grep", "x", "allow"],
  [[{ bash: { "*": "deny", "git *": "allow" } }], "bash", "git push", "ask"],
  [[{ bash: { "*": "deny", "git *": "allow" } }], "bash", "rm x", "deny"],
  [[{ edit: "deny" }, { edit: "allow" }], "edit", "a.ts", "ask"],
  [[{ read: { "secrets/*": "deny" } }, "allow"], "task", "general", "deny"],
] as const)("opencode under %j: %s %s is %s", (users, tool, argument, expected) => {
  const matches = (pattern: string, text: string) =>
    new RegExp(`^${pattern.replaceAll(".", "\\.").replace(/\*+/g, ".*")}$`).test(text);
  const actions = Object.entries(permissionsFor(users, "ask")).flatMap(([key, rule]) =>
    Object.entries(typeof rule === "string" ? { "*": rule } : rule)
      .filter(([pattern]) => matches(key, tool) && matches(pattern, argument))
      .map(([, action]) => action),
  );
  expect(actions.at(-1)).toBe(expected);
});
