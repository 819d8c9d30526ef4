import { connect, saveLogin } from "@baton/client";
import { batonHome } from "@baton/config/home";
import { isLoopbackUrl, type Token_Role } from "@baton/protocol";
import { openIfTerminal } from "../output/browser.ts";
import { type JsonFlag, note, print, printJson, printTable } from "../output/output.ts";
import { ago, duration, lifetime } from "../output/time.ts";
import { readStdin } from "../turn/input.ts";

export function noteIfLoopback(url: string): void {
  if (!isLoopbackUrl(url)) return;
  note("\nOnly this machine can reach that address. For others, start with `baton up --listen 0.0.0.0`.");
}

export async function createToken(
  name: string | undefined,
  flags: JsonFlag & { role?: Token_Role; expires?: number; quiet?: boolean },
): Promise<void> {
  const created = await connect().api.access.createToken({
    name,
    role: flags.role,
    exactRole: flags.role !== undefined,
    ttlMs: flags.expires,
  });
  if (flags.json) return printJson(created);
  print(created.token);
  if (flags.quiet) return;
  const life = created.expiresAtMs ? `, and lasts ${lifetime(created.expiresAtMs)}` : "";
  const use =
    created.role === "join" ? "`baton join TOKEN`, or as BATON_JOIN_TOKEN" : "`baton login TOKEN`, or as BATON_TOKEN";
  note(`\nThis ${created.role} token is shown only now${life}. Use it with ${use}.`);
}

export async function listTokens({ json }: JsonFlag): Promise<void> {
  const { tokens } = await connect().api.access.listTokens();
  if (json) return printJson(tokens.map(({ token: _, ...rest }) => rest));
  const isTeam = tokens.some(({ user }) => user !== tokens[0]?.user);
  printTable(
    ["ID", "NAME", ...(isTeam ? ["USER"] : []), "ROLE", "CREATED", "EXPIRES"],
    tokens.map(({ id, name, user, role, createdAtMs, expiresAtMs }) => {
      const expiry = expiresAtMs ? `in ${duration(Math.max(expiresAtMs - Date.now(), 0))}` : "never";
      return [id, name, ...(isTeam ? [user] : []), role, ago(createdAtMs), expiry];
    }),
  );
}

export async function revokeToken(id: string): Promise<void> {
  await connect().api.access.revokeToken({ id });
  print(`Revoked ${id}.`);
}

export async function login(given: string): Promise<void> {
  const token = (given === "-" ? await readStdin("token") : given).trim();
  const client = connect({ token });
  const { role, user } = await (await import("./status.ts")).fetchStatus(client);
  saveLogin(batonHome(), token);
  print(
    `Logged in to ${client.url} as ${role === "operator" ? "an" : "a"} ${role}${user && user !== "admin" ? `, ${user}` : ""}.`,
  );
  if (process.env.BATON_TOKEN) note("BATON_TOKEN is set, and commands use it instead until you unset it.");
}

export async function openInBrowser({ qr }: { qr?: boolean }): Promise<void> {
  const { url, expiresAtMs } = await connect().api.access.createLoginLink();
  if (qr) note((await import("uqr")).renderUnicodeCompact(url, { border: 2 }));
  print(url);
  note(`The link works once, within ${lifetime(expiresAtMs)}.`);
  if (qr) return noteIfLoopback(url);
  await openIfTerminal(url);
}
