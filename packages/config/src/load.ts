import { BatonError } from "@baton/protocol";
import type { Config } from "./config.ts";
import { configPath, type Env } from "./home.ts";
import { resolveMcpServer } from "./mcp.ts";
import { resolveModels } from "./providers.ts";
import { configFile, storageUrl } from "./schema.ts";
import { readYaml } from "./yaml-file.ts";

const daysToMs = (days = Number.POSITIVE_INFINITY): number => days * 86_400_000;

/** For a container, which is given variables more easily than a file. */
function storageUrlIn({ BATON_STORAGE_URL: url }: Env): string | undefined {
  if (!url) return undefined;
  const { data, error } = storageUrl.safeParse(url);
  if (error) throw new BatonError("invalid", `BATON_STORAGE_URL ${error.issues[0]?.message}`);
  return data;
}

/** Throws a `BatonError` that names the line of each wrong key or value. */
export function loadConfig(home: string, env: Env = process.env): Config {
  const path = configPath(home);
  const file = readYaml(path, configFile);
  const mcpServers = Object.entries(file.mcp_servers).map(([name, entry]) => [name, resolveMcpServer(entry, env)]);
  const agents = Object.entries(file.agents).map(([name, { state_env, stall_seconds, ...agent }]) => [
    name,
    { ...agent, stateEnv: state_env, stallMs: stall_seconds && stall_seconds * 1000 },
  ]);
  const { max_rounds, ...agent } = file.agent;
  const models = resolveModels(file, path, env);
  const storage = { url: storageUrlIn(env) ?? file.storage.url };
  // The bucket holds every session's files, so a command must not find its key.
  const storageKeys = storage.url ? ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"] : [];
  return {
    ...models,
    secretEnv: [...models.secretEnv, ...storageKeys],
    storage,
    agents: Object.fromEntries(agents),
    // Outside agents are made for long turns, and have no round limit of their own.
    agent: { ...agent, maxRounds: max_rounds ?? 25, maxOutsideRounds: max_rounds ?? 1000 },
    sandbox: { hosts: file.sandbox.hosts, read: file.sandbox.read, mcpServers: file.sandbox.mcp_servers },
    budgets: { dailyUsd: file.budgets.daily_usd, userDailyUsd: file.budgets.user_daily_usd },
    display: { busyInputMode: file.display.busy_input_mode },
    snapshots: file.snapshots,
    cluster: {
      leaseMs: Math.round(file.cluster.lease_seconds * 1000),
      nodeCredentialMs: file.cluster.node_credential_seconds * 1000,
    },
    retention: {
      sessionMs: daysToMs(file.retention.session_days),
      checkpointMs: daysToMs(file.retention.checkpoint_days),
      scratchMs: daysToMs(file.retention.scratch_days),
      leftoverMs: daysToMs(file.retention.leftover_days),
    },
    mcpServers: Object.fromEntries(mcpServers),
    webFetch: { allowHosts: file.web_fetch.allow_hosts },
  };
}
