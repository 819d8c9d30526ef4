import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { homedir, tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { afterAll, describe, expect, test } from "vitest";
import { batonHome, type Env, loadConfig, noModelAdvice, traitsOf } from "./index.ts";

const home = mkdtempSync(join(tmpdir(), "baton config é-"));
const file = join(home, "config.yaml");
afterAll(() => rmSync(home, { recursive: true }));

function load(content: string | Buffer, env: Env = {}) {
  writeFileSync(file, content);
  return loadConfig(home, env);
}

const full = `model: local/org/qwen3
providers:
  local:
    type: OpenAI
    base_url: http://127.0.0.1:8080/v1/
    api_key_env: LOCAL_KEY
    context_window: 32768
    max_output_tokens: 4096
    thinking: false
    stall_seconds: 60
    prices:
      org/qwen3: { input: 1, output: 2, cache_read: 0.1 }
agent:
  max_rounds: 7
  permissions: Read-Only
  allow: ["bash(echo café*)"]
display:
  busy_input_mode: STEER
snapshots:
  strategy: manual
cluster:
  lease_seconds: 2.5
web_fetch:
  allow_hosts: [Wiki.internal]
mcp_servers:
  files: { command: npx, args: [server, 8080], env: { DEBUG: true } }
  remote: { url: "https://mcp.example.com/mcp" }
`;

test.each([
  [{}, join(homedir(), ".baton")],
  [{ BATON_HOME: "" }, join(homedir(), ".baton")],
  [{ BATON_HOME: "~/other" }, join(homedir(), "other")],
  [{ BATON_HOME: "here" }, resolve("here")],
])("the home for %j", (env, expected) => expect(batonHome(env)).toBe(expected));

test("every setting is read", () => {
  expect(load(full, { LOCAL_KEY: "secret\r" })).toMatchObject({
    model: "local/org/qwen3",
    providers: {
      local: {
        type: "openai",
        baseUrl: "http://127.0.0.1:8080/v1",
        apiKey: "secret",
        official: false,
        contextWindow: 32768,
        maxOutputTokens: 4096,
        thinking: false,
        stallMs: 60_000,
        prices: { "org/qwen3": { input: 1, output: 2, cacheRead: 0.1 } },
      },
    },
    agent: { maxRounds: 7, permissions: "read-only", allow: ["bash(echo café*)"] },
    display: { busyInputMode: "steer" },
    snapshots: { strategy: "manual" },
    cluster: { leaseMs: 2500 },
    webFetch: { allowHosts: ["wiki.internal"] },
    mcpServers: {
      files: { command: "npx", args: ["server", "8080"], env: { DEBUG: "true" } },
      remote: { url: "https://mcp.example.com/mcp", headers: {} },
    },
    secretEnv: expect.arrayContaining(["LOCAL_KEY", "ANTHROPIC_API_KEY"]),
  });
});

const windows = `\ufeff${full.replaceAll("\n", "\r\n")}`;
test.each([
  ["UTF-8", Buffer.from(windows)],
  ["UTF-16 LE", Buffer.from(windows, "utf16le")],
  ["UTF-16 BE", Buffer.from(windows, "utf16le").swap16()],
])("a file saved as %s with a BOM and CRLF reads the same", (_, bytes) => expect(load(bytes)).toEqual(load(full)));

test("so does one with CR alone for line ends, or with stray characters in a comment", () => {
  expect(load(full.replaceAll("\n", "\r"))).toEqual(load(full));
  expect(load(Buffer.concat([Buffer.from("# café\n", "latin1"), Buffer.from(full)]))).toEqual(load(full));
  expect(load(`# a\u00a0b\n${full}`)).toEqual(load(full));
});

test.each([
  [Buffer.from('agent:\n  allow: ["bash(ls caf\xe9)"]', "latin1"), "line 2: this has characters that are not UTF-8"],
  [Buffer.from("model: a/b\n", "utf16le"), "line 1: this has NUL bytes"],
  ["agent:\n\u00a0\u00a0max_rounds: 3", "line 2: this has a no-break space"],
  ["model:\u00a0a/b\nagent: {}", "line 1: this has a no-break space"],
  ["providers:\n  openai:\n    api_key: k\u00a0", "line 3: this has a no-break space"],
])("what can't be seen in %j is named", (content, message) => expect(() => load(content)).toThrow(message));

test.each(["", "# nothing\n", "---\n", "agent:\nproviders:\nmodel:\n"])("%j gives the defaults", (content) => {
  const defaults = loadConfig(join(home, "absent"), {});
  expect(defaults).toMatchObject({ model: undefined, agent: { maxRounds: 25, permissions: "ask" } });
  expect(load(content)).toEqual(defaults);
});

test.each([
  ["agent:\n  max_round: 3", 'line 2: agent.max_round is not a setting. Did you mean "max_rounds"?'],
  ["\n\nmodle: a/b", 'line 3: modle is not a setting. Did you mean "model"?'],
  ["agent:\n  permissions: ful", 'line 2: agent.permissions can\'t be "ful". Did you mean "full"?'],
  ["agent:\n  max_rounds: 0", "line 2: agent.max_rounds must be a whole number from 1"],
  ["agent:\n  allow:\n    - bash\n    - bash(ls", "line 4: agent.allow.1 must be a rule"],
  ["model: qwen3", "line 1: model must be PROVIDER/MODEL"],
  ["providers:\n  a:\n    base_url: localhost:80", "line 3: providers.a.base_url must be a URL"],
  ["providers:\n  a:\n    base_url: http://h/v1/chat/completions", "line 3: providers.a.base_url must end before"],
  ["providers:\n  a:\n    api_key: k", "line 2: providers.a needs a base_url"],
  ["providers:\n  a/b: { type: openai }", "line 2: providers.a/b is not a usable name"],
  ["providers:\n  ollama:\n    prices:\n      m: { input: 1 }", "line 4: providers.ollama.prices.m.output must be US"],
  ["mcp_servers:\n  a: { args: [x] }", "line 2: mcp_servers.a takes either command"],
  ["agent:\n\tmax_rounds: 3", "line 2: this is not valid YAML"],
  ["model: a/b\nmodel: a/c", "line 2: this is not valid YAML"],
  ["hello", "line 1: the file must be a map"],
])("%j is refused", (content, message) => expect(() => load(content)).toThrow(`${file}, ${message}`));

test.each(["api_key_env: sk-secret", 'api_key: "sk-secret'])("a fault in %j doesn't print the key", (line) => {
  const message = expect.stringMatching(/^(?!.*sk-secret).*line 3/s);
  expect(() => load(`providers:\n  openai:\n    ${line}`)).toThrow(expect.objectContaining({ message }));
});

test.each([
  ["Bearer #{TOKEN}", "Bearer t", undefined],
  ["#{NONE:-fallback} #{EMPTY:-other} #{EMPTY}.", "fallback other .", undefined],
  ["$#{TOKEN} $TOKEN", "#{TOKEN} $TOKEN", undefined],
  ["#{TOKEN}#{NONE}", "t", "NONE"],
])("an MCP server's %j is expanded", (written, expanded, unsetEnv) => {
  const [value, a] = [written, expanded].map((text) => text.replaceAll("#", "$"));
  const servers = { p: { command: "p", env: { a: value } }, h: { url: "http://127.0.0.1:1", headers: { a: value } } };
  const { mcpServers } = load(JSON.stringify({ mcp_servers: servers }), { TOKEN: "t\n", EMPTY: "" });
  expect(mcpServers).toMatchObject({ p: { env: { a }, unsetEnv }, h: { headers: { a }, unsetEnv } });
});

describe("providers", () => {
  test.each([
    ["", { ANTHROPIC_API_KEY: "a", OPENAI_API_KEY: "o" }, "anthropic/claude-sonnet-5-6", ["anthropic", "openai"]],
    ["", { OPENAI_API_KEY: "o", ANTHROPIC_API_KEY: "" }, "openai/gpt-6.1-terra", ["openai"]],
    ["", { OPENROUTER_API_KEY: "r", DEEPSEEK_API_KEY: "d" }, undefined, ["openrouter", "deepseek"]],
    ["model: ollama/qwen3:8b", {}, "ollama/qwen3:8b", ["ollama"]],
    ["model: anthropic/claude", {}, "anthropic/claude", []],
    ["model: openai/m", { OPENAI_BASE_URL: "http://127.0.0.1:1/v1" }, "openai/m", ["openai"]],
  ])("%j with %j", (content, env, model, names) => {
    const config = load(content, env);
    expect([config.model, Object.keys(config.providers)]).toEqual([model, names]);
  });

  test("a base URL in the environment makes another endpoint", () => {
    const vendor = load("", { ANTHROPIC_API_KEY: "a" }).providers.anthropic;
    const proxy = load("", { ANTHROPIC_API_KEY: "a", ANTHROPIC_BASE_URL: "http://127.0.0.1:1/" }).providers.anthropic;
    expect(vendor?.official).toBe(true);
    expect(proxy).toMatchObject({ baseUrl: "http://127.0.0.1:1", official: false });
    expect(proxy?.fingerprint).not.toBe(vendor?.fingerprint);
    expect(() => load("", { OPENAI_API_KEY: "o", OPENAI_BASE_URL: "proxy" })).toThrow("OPENAI_BASE_URL must be a URL");
  });

  test("a vendor's key is not given to another provider of its type", () => {
    const { providers } = load("providers:\n  mine: { base_url: 'http://127.0.0.1:1' }", { OPENAI_API_KEY: "o" });
    expect(providers.mine).toMatchObject({ type: "openai", apiKey: undefined });
  });

  test("an unset key variable loads, and is named for when the provider is used", () => {
    expect(Object.values(load(full).providers).map(traitsOf)).toMatchObject([{ unsetKeyEnv: "LOCAL_KEY" }]);
    const standIn = load("model: openai/m", { OPENAI_BASE_URL: "http://127.0.0.1:1/v1" });
    expect(standIn.providers.openai).toMatchObject({ unsetKeyEnv: undefined });
  });

  test.each([
    ["", {}, "openai-responses"],
    ["", { OPENAI_BASE_URL: "http://127.0.0.1:1/v1" }, "openai"],
    ["providers: { openai: { type: openai } }", {}, "openai"],
  ])("with %j and %j, OpenAI's type is %s", (content, env, type) => {
    expect(load(content, { OPENAI_API_KEY: "o", ...env }).providers.openai?.type).toBe(type);
  });

  test("a provider's effort comes before the general one", () => {
    const { providers } = load("effort: High\nproviders: { ollama: { effort: low } }", { OPENAI_API_KEY: "o" });
    expect(providers).toMatchObject({ ollama: { effort: "low" }, openai: { effort: "high" } });
  });

  test("traits hold no key or address", () => {
    const traits = JSON.stringify(Object.values(load(full, { LOCAL_KEY: "secret" }).providers).map(traitsOf));
    expect(traits).toContain("32768");
    expect(traits).not.toMatch(/secret|LOCAL_KEY|127\.0/);
  });

  test("advice names what to set", () => {
    expect(noModelAdvice(home)).toContain(`"model: ollama/NAME" in ${file}`);
    expect(noModelAdvice(home, "openrouter/a/b")).toContain("Set OPENROUTER_API_KEY");
  });
});

test("BATON_STORAGE_URL comes before the file's bucket, and hides the bucket's keys too", () => {
  const inFile = "storage: { url: s3://file }";
  expect(load(inFile, { BATON_STORAGE_URL: "s3://variable/a/" }).storage.url).toBe("s3://variable/a");
  expect(load(inFile, { BATON_STORAGE_URL: "" }).storage.url).toBe("s3://file");
  expect(load("", { BATON_STORAGE_URL: "s3://variable" }).secretEnv).toContain("AWS_SECRET_ACCESS_KEY");
  expect(() => load("", { BATON_STORAGE_URL: "bucket" })).toThrow("BATON_STORAGE_URL must look like s3://");
});
