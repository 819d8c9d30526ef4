import { connect } from "@baton/client";
import { counted, type Node, nodeNamed, parseToken, safeLine } from "@baton/protocol";
import { findSessions } from "../output/listing.ts";
import {
  describeLabels,
  type JsonFlag,
  note,
  print,
  printFacts,
  printJson,
  printTable,
  shortId,
} from "../output/output.ts";
import { ago, lifetime } from "../output/time.ts";
import { confirm } from "../turn/ask.ts";
import { noteIfLoopback } from "./access.ts";

/** Whose sessions the node runs. */
function describeUse({ owner, personal, shared }: Node): string {
  return personal ? `${owner}${shared ? ", others by name" : ""}` : "everyone";
}

export function printNodes(nodes: readonly Node[]): void {
  const isTeam = nodes.some(({ owner }) => owner !== nodes[0]?.owner);
  const rows = nodes.map((node) => {
    const { name, kind, state, running, slots, version, labels } = node;
    return [
      name,
      kind,
      ...(isTeam ? [describeUse(node)] : []),
      state,
      `${running}/${slots}`,
      version,
      describeLabels(labels),
    ];
  });
  if (rows.length > 0)
    printTable(["NAME", "KIND", ...(isTeam ? ["FOR"] : []), "STATE", "RUNNING", "VERSION", "LABELS"], rows);
  else note("No node has joined. Add one with `baton node invite`.");
}

export async function listNodes({ json }: JsonFlag): Promise<void> {
  const { nodes } = await connect().api.nodes.list();
  (json ? printJson : printNodes)(nodes);
}

export async function invite({
  quiet,
  uses = 1,
  ttl,
}: {
  quiet?: boolean;
  uses?: number;
  ttl?: number;
}): Promise<void> {
  const { token, expiresAtMs } = await connect().api.nodes.invite({ uses, ttlSeconds: Math.ceil((ttl ?? 0) / 1000) });
  if (quiet) return print(token);
  note(`Run this on ${uses === 1 ? "one machine" : `up to ${uses} machines`} within ${lifetime(expiresAtMs)}:\n`);
  print(`baton join ${token}`);
  noteIfLoopback(parseToken(token).url);
}

export async function showNode(name: string, { json }: JsonFlag): Promise<void> {
  const client = connect();
  const node = nodeNamed((await client.api.nodes.list()).nodes, name);
  if (json) return printJson(node);
  printFacts({
    Node: node.name,
    Kind: `${node.kind}${node.ephemeral ? ", ephemeral" : ""}`,
    Owner: node.owner,
    "Runs for": describeUse(node),
    State: node.state,
    Running: `${node.running} of ${counted(node.slots, "slot")}`,
    Labels: describeLabels(node.labels),
    Roots: node.roots.join(", ") || "any directory",
    Permissions: `up to ${node.maxPermissions}`,
    Sandbox: node.hasSandbox ? "yes" : "no",
    Guests: node.trustsGuests ? "not confined" : node.hasSandbox ? "confined" : "refused",
    "Own providers": node.providers.join(", "),
    "Own model": node.model,
    Agents: node.agents.map(({ name, login }) => (login === "no" ? `${name} (not logged in)` : name)).join(", "),
    Version: `${node.version} on ${node.os}`,
    "Last seen": node.lastSeenMs > 0 && ago(node.lastSeenMs),
  });
  const { sessions } = await findSessions(client, { node: node.name, owner: "*" });
  if (sessions.length === 0) return;
  print("");
  printTable(
    ["SESSION", "STATE", "TITLE"],
    sessions.map(({ id, state, title }) => [shortId(id), state, safeLine(title, 70)]),
  );
}

export async function drainNode(given: string, { deadline }: { deadline?: number }): Promise<void> {
  const client = connect();
  const { name } = await client.api.nodes.drain({
    name: given,
    deadlineSeconds: deadline && Math.ceil(deadline / 1000),
  });
  print(`${name} is draining: it takes no new turns until \`baton node undrain ${name}\`.`);
  const { sessions } = await findSessions(client, { node: name, owner: "*" });
  const describe = async ({ id, title, node }: (typeof sessions)[number]): Promise<string[]> => {
    const { nodes, reason } = await client.api.sessions.explain({ sessionId: id });
    const leaves = node !== name || nodes.length > 0;
    return [
      shortId(id),
      safeLine(title, 40),
      leaves ? "leaves at the end of its round" : `stays: ${reason || "there is no other node"}`,
    ];
  };
  const rows = await Promise.all(sessions.map(describe));
  if (rows.length > 0) printTable(["SESSION", "TITLE", "WHAT HAPPENS"], rows);
}

export async function undrainNode(given: string): Promise<void> {
  const { name, state } = await connect().api.nodes.undrain({ name: given });
  print(state === "online" ? `${name} takes turns again.` : `${name} will take turns again once it is online.`);
}

export async function removeNode(given: string, { yes }: { yes?: boolean }): Promise<void> {
  const { nodes } = connect().api;
  const { name, running } = nodeNamed((await nodes.list()).nodes, given);
  const work = running > 0 ? ` It is running ${counted(running, "turn")}.` : "";
  await confirm(`This cuts ${name} off at once, and it needs a new invite to come back.${work}`, yes);
  await nodes.remove({ name });
  print(`Removed ${name}.`);
}
