import { connect } from "@baton/client";
import { BatonError, parseToken, type Token, type Token_Role } from "@baton/protocol";
import { type JsonFlag, note, print, printJson, printTable } from "../output/output.ts";
import { ago } from "../output/time.ts";
import { atTerminal, confirm } from "../turn/ask.ts";
import { noteIfLoopback } from "./access.ts";

function printLogin({ user, role, token }: Token, quiet?: boolean): void {
  if (!quiet) note(`Have ${user} run this on their machine. The token is shown only now.\n`);
  print(quiet ? token : `baton login ${token}`);
  if (quiet) return;
  if (role !== "viewer")
    note(
      "\nTo work in their own directories, they then run the command that `baton node invite` prints, with --kind local.",
    );
  noteIfLoopback(parseToken(token).url);
}

export async function addUser(name: string, { role, quiet }: { role: Token_Role; quiet?: boolean }): Promise<void> {
  printLogin(await connect().api.users.add({ name, role }), quiet);
}

export async function listUsers({ json }: JsonFlag): Promise<void> {
  const { users } = await connect().api.users.list();
  if (json) return printJson(users);
  printTable(
    ["NAME", "ROLE", "ADDED"],
    users.map(({ name, role, leaving, createdAtMs }) => [name, leaving ? "half removed" : role, ago(createdAtMs)]),
  );
}

export async function resetUser(name: string, { quiet, yes }: { quiet?: boolean; yes?: boolean }): Promise<void> {
  await confirm(`This ends every token and chat of ${name}, and their own machines must join again.`, yes);
  printLogin(await connect().api.users.reset({ name }), quiet);
}

export async function removeUser(name: string, { to, yes }: { to?: string; yes?: boolean }): Promise<void> {
  await confirm(
    `This ends ${name}'s access and cuts their machines off. Their sessions stop, and go to ${to || "you"}.`,
    yes || !atTerminal,
  );
  print((await connect().api.users.remove({ name, heir: to })).message);
}

export async function share(
  sessionId: string,
  user: string | undefined,
  { all, write }: { all?: boolean; write?: boolean },
): Promise<void> {
  if (Boolean(user) === Boolean(all)) throw new BatonError("invalid", "Name one user, or pass --all.");
  print((await connect().api.sessions.share({ sessionId, user: user || "*", write })).message);
}

export async function unshare(sessionId: string, user: string | undefined, { all }: { all?: boolean }): Promise<void> {
  if (user && all) throw new BatonError("invalid", "Name one user, or pass --all.");
  print((await connect().api.sessions.unshare({ sessionId, user })).message);
}
