import type { McpServer } from "./config.ts";
import type { Env } from "./home.ts";
import type { ConfigFile } from "./schema.ts";

/** A name in braces after a dollar sign, perhaps with `:-` and a default. A second dollar sign keeps it as text. */
const reference = /\$(\$?)\{([A-Za-z_]\w*)(?::-([^}]*))?\}/g;

/** An unset variable costs only this server, since one config often serves several machines. */
export function resolveMcpServer(entry: ConfigFile["mcp_servers"][string], variables: Env): McpServer {
  let unsetEnv: string | undefined;
  const expand = (text: string): string =>
    text.replace(reference, (whole, escaped: string, name: string, fallback?: string) => {
      if (escaped) return whole.slice(1);
      // A value that came from a file often ends in a line break, which no header may hold.
      const value = variables[name]?.trim();
      if (value === undefined && fallback === undefined) unsetEnv ??= name;
      return value || fallback || "";
    });
  const expandAll = (values: Record<string, string> = {}): Record<string, string> =>
    Object.fromEntries(Object.entries(values).map(([key, value]) => [key, expand(value)]));

  const { command = "", args = [], url } = entry;
  if (!url) return { command, args, env: expandAll(entry.env), unsetEnv };
  const oauth = entry.oauth && {
    clientId: entry.oauth.client_id && expand(entry.oauth.client_id),
    clientSecret: entry.oauth.client_secret && expand(entry.oauth.client_secret),
    scope: entry.oauth.scope,
    callbackPort: entry.oauth.callback_port,
  };
  return { url, headers: expandAll(entry.headers), oauth, unsetEnv };
}
