import { randomBytes } from "node:crypto";
import { hostname } from "node:os";
import { type Executor, enrol, type NodeIdentity, readEnrolment, saveEnrolment } from "@baton/executor";
import { type Credential, formatToken, hasCode } from "@baton/protocol";
import type { JoinFlags } from "./node-flags.ts";
import { stateFile } from "./state-file.ts";

/**
 * Every node that this home has been, the present one first. Sessions in a user's directory can run on no other node,
 * so trying another name or database must not lose one.
 */
function keepIdentities(home: string, present: NodeIdentity | undefined): NodeIdentity[] {
  const file = stateFile<NodeIdentity[]>(home, "enrolments.json", "Remove it.");
  const others = (file.read() ?? []).filter(({ nodeId }) => nodeId !== present?.nodeId);
  const all = present ? [present, ...others] : others;
  file.write(all);
  return all;
}

/** Ephemeral machines share host names, and the one that is replaced may not be forgotten yet. */
function defaultName({ ephemeral }: JoinFlags): string {
  return ephemeral ? `${hostname().slice(0, 56)}-${randomBytes(3).toString("hex")}` : hostname();
}

/**
 * Runs a node of the invite's cluster. The invite is spent only if the cluster knows no node of this home by that
 * name, so a service can keep a used one on its command line.
 */
export async function startWithInvite(
  home: string,
  invite: Credential,
  flags: JoinFlags,
  run: () => Promise<Executor>,
): Promise<Executor> {
  const url = flags.url ?? invite.url;
  const present = readEnrolment(home);
  const name = flags.name ?? present?.name ?? defaultName(flags);
  for (const identity of keepIdentities(home, present)) {
    // A node's secret is sent only to an address that it was used at before, or to the one in --url.
    if (identity.name !== name || !(flags.url || [identity.url, ...identity.urls].includes(url))) continue;
    saveEnrolment(home, { ...identity, url, ca: invite.ca });
    try {
      return await run();
    } catch (error) {
      if (!hasCode(error, "unauthenticated", "forbidden")) throw error;
    }
  }
  if (present) saveEnrolment(home, present);
  await enrol({ home, token: formatToken({ ...invite, url }), name });
  return run();
}
