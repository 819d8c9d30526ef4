import type { DeclaredAgent } from "@baton/config";
import which from "which";
import type { AgentSpec, RelayedModel } from "./spec.ts";

/** Where programs usually keep a login or a cache. Baton knows nothing else about a declared agent's files. */
const loginOrCache =
  /(^|\/)\.?(caches?|tmp|env|netrc|(\w+[._-])*(o?auth|credentials?|creds|logins?|tokens?|secrets?|(api_?)?keys?|cookies)([._-][\w.-]+)?|[^/]*\.pem)(\/|$)/i;

export const isNoLoginOrCache = (path: string): boolean => !loginOrCache.test(path);

/** The variables that the vendors' SDKs read. */
function modelEnv({ id, type, baseUrl, token }: RelayedModel): Record<string, string> {
  const vendor = type === "anthropic" ? "ANTHROPIC" : "OPENAI";
  return { [`${vendor}_BASE_URL`]: baseUrl, [`${vendor}_API_KEY`]: token, [`${vendor}_MODEL`]: id };
}

/** An agent from `agents:` in the node's config. */
export function declaredAgent(name: string, declared: DeclaredAgent): AgentSpec {
  const { command, args, env, stateEnv, hosts, stallMs } = declared;
  const find = (base: NodeJS.ProcessEnv): Promise<string | null> =>
    which(command, { path: env.PATH ?? base.PATH, nothrow: true });
  return {
    name,
    stallMs,
    asksFirst: true,
    carries: isNoLoginOrCache,
    detect: async (machine) => ((await find(machine.env)) ? { login: "unknown" } : undefined),
    launch: async (context) => ({
      command: (await find(context.env)) ?? command,
      args,
      env: {
        ...env,
        ...(stateEnv && { [stateEnv]: context.stateDir }),
        ...(context.model && modelEnv(context.model)),
      },
      sandbox: { hosts },
    }),
  };
}
