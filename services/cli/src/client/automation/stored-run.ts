// What the commands for schedules and for triggers share.
import { batonHome } from "@baton/config/home";
import { BatonError, type Firing, RunRequest, safeLine } from "@baton/protocol";
import { describeFiring, describeWorkplace } from "@baton/transcript";
import type { PromptFlags, SessionFlags } from "../../session-flags.ts";
import { type JsonFlag, print, printFacts, printTable, shortId } from "../output/output.ts";
import { ago } from "../output/time.ts";
import { sessionRequest } from "../session/start-session.ts";
import { readPrompt } from "../turn/input.ts";
import { promptOptions } from "../turn/prompt-options.ts";

export type RunFlags = SessionFlags & PromptFlags & JsonFlag;
export type ListFlags = JsonFlag & { all?: boolean };

interface Stored {
  name: string;
  owner: string;
  run?: RunRequest | undefined;
  firings: Firing[];
}

export async function requestFor(words: string[], flags: RunFlags): Promise<RunRequest> {
  if (flags.send !== undefined) {
    throw new BatonError("invalid", "--send copies files for one session. Use --repo URL, or --cwd DIR --portable.");
  }
  const request = { session: sessionRequest(flags, batonHome()), ...promptOptions(flags) };
  const text = await readPrompt(words);
  if (!text.trim()) throw new BatonError("invalid", "The prompt is empty. Give it after the flags, or on stdin.");
  return RunRequest.create({ ...request, text });
}

export function describeSessions({ run = RunRequest.create() }: Stored): string {
  const level = run.session?.settings?.permissions;
  return `It works in ${describeWorkplace(run)}, with ${level ? `the permissions ${level}` : "the default permissions"}.`;
}

export const nameOf = ({ name, owner }: Stored, { all }: ListFlags): string => (all ? `${owner}/${name}` : name);

export const firingHeader = ["LAST RUN", "SESSION", "RESULT"];

export function firingCells(firing: Firing | undefined): string[] {
  if (!firing) return ["never", "-", "-"];
  return [ago(firing.atMs), shortId(firing.sessionId) || "-", safeLine(describeFiring(firing), 200)];
}

export function printStored({ name, run = RunRequest.create(), firings }: Stored, facts: Record<string, string>): void {
  const { agent, model, permissions, check, pullRequest } = run.session?.settings ?? {};
  printFacts({
    Name: name,
    ...facts,
    "Works in": describeWorkplace(run),
    Agent: agent,
    Model: model,
    Permissions: permissions,
    Check: check,
    "Pull request": pullRequest && "yes",
  });
  print(`\n${run.text.replace(/^/gm, "  ")}\n`);
  const rows = firings.map((firing) => {
    const [when = "", ...rest] = firingCells(firing);
    return [firing.event ? `${when} (${firing.event})` : when, ...rest, firing.session?.pullRequest?.url ?? ""];
  });
  if (rows.length > 0) printTable(["RUN", "SESSION", "RESULT", "PULL REQUEST"], rows);
}
