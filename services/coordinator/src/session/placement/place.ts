import {
  type Capability,
  capabilities,
  type Explanation,
  isOutsideAgent,
  isWithinCap,
  linkProtocol,
  type Settings,
  splitModelName,
  usesOwnLogin,
} from "@baton/protocol";
import { admits, type Fleet, hasCapability, isPersonal, type NodeState, nodeById, takesWork } from "../fleet.ts";
import type { SessionState } from "../state.ts";
import { isGuestOn } from "./guests.ts";

export type Needs = Pick<SessionState, "access" | "options" | "location" | "files">;

/** The best node first. With none, `reason` says why. */
export interface Choice {
  nodes: NodeState[];
  reason: string;
  /** Why only one node will do, if so. */
  bound?: string;
}

export function defaultModelOn(node: NodeState, fleet: Fleet): string {
  return fleet.model || node.profile.model;
}

/** Empty for an outside agent that uses its own login. */
export function modelOn(node: NodeState, { options }: Needs, fleet: Fleet): string {
  const { agent, model } = options.settings;
  return model || (isOutsideAgent(agent) ? "" : defaultModelOn(node, fleet));
}

export function reachesModel(node: NodeState, needs: Needs, fleet: Fleet): boolean {
  if (usesOwnLogin(needs.options.settings)) return true;
  const { provider } = splitModelName(modelOn(node, needs, fleet));
  return fleet.relayed.includes(provider) || node.profile.providers.includes(provider);
}

/** The one node that has the session's files, if no other can get them. */
export function onlyNodeWithFiles(needs: Needs): { node: string; because: string } | undefined {
  const { workspace } = needs.options;
  const { checkpointProblem, treeVersion } = needs.files;
  if (workspace.kind === "fixed")
    return { node: workspace.node, because: `its directory is fixed on ${workspace.node}` };
  if (checkpointProblem)
    return { node: needs.location.node, because: `its last checkpoint failed (${checkpointProblem})` };
  if (workspace.kind === "portable" && treeVersion === 0) {
    return { node: workspace.node, because: `its files have not yet been copied from ${workspace.node}` };
  }
  return undefined;
}

/** The one node that the session must have, if there is one. */
function requiredNode(needs: Needs, fleet: Fleet): { node: string; because: string } | undefined {
  const bound = onlyNodeWithFiles(needs);
  if (bound) return bound;
  const last = nodeById(fleet, needs.location.nodeId);
  // Background commands are ended where they run, before a move. Files in place may be newer than their checkpoint.
  if (takesWork(last) && needs.files.hasBackground)
    return { node: needs.location.node, because: "it has background commands there" };
  if (takesWork(last) && needs.files.site === "home" && !(needs.files.handedOff && needs.location.moveTo))
    return { node: needs.location.node, because: "its directory is there" };
  if (needs.location.moveTo) return { node: needs.location.moveTo, because: "it is moving there" };
  if (needs.options.placement.node)
    return {
      node: needs.options.placement.node,
      because: `it was asked to run on ${needs.options.placement.node} alone`,
    };
  return undefined;
}

const isMovingFrom = (node: string, { location }: Needs): boolean => ![node, ""].includes(location.moveTo);

/** Why a node can't take the session, as the words for one node and for several. */
export type Misfit = [one: string, many: string];

const is = (state: string): Misfit => [`is ${state}`, state];
const lacks = (what: string): Misfit => [`lacks ${what}`, `lack ${what}`];

/** What a node's release must be able to do to run the session. */
function capabilitiesNeeded({ options }: Needs, fleet: Fleet): Capability[] {
  const needed: Capability[] = [linkProtocol];
  if (fleet.hasDenyRules || options.settings.deny.length > 0) needed.push("deny-rules");
  if (options.settings.secrets.length > 0) needed.push("secrets");
  return needed;
}

export function agentMisfit({ profile }: NodeState, settings: Settings): Misfit | undefined {
  const { agent } = settings;
  if (!isOutsideAgent(agent)) return undefined;
  // A profile that an older release stored has no list.
  const offer = profile.agents?.find(({ name }) => name === agent);
  if (!offer) return lacks(`the agent ${agent}`);
  return offer.login === "no" && usesOwnLogin(settings) ? is(`not logged in to ${agent}`) : undefined;
}

/** Whether the user named the node for this session, or the session is there already. */
export function isChosen({ id, name }: NodeState, { options, location }: Needs): boolean {
  const { node, preferNode } = options.placement;
  return id === location.nodeId || [node, preferNode, options.workspace.node, location.namedNode].includes(name);
}

function ownerMisfit(node: NodeState, needs: Needs): Misfit | undefined {
  const admitted = admits(node, needs.access);
  if (admitted === "none") return [`runs only ${node.owner}'s sessions`, "run only their owners' sessions"];
  if (admitted === "all" || isChosen(node, needs)) return undefined;
  return ["takes other users' work only by name", "take other users' work only by name"];
}

function guestMisfit(node: NodeState, { options }: Needs): Misfit | undefined {
  const { hasSandbox, os, agents } = node.profile;
  const cant = (what: string): Misfit => [`can't ${what}`, `can't ${what}`];
  if (!hasCapability(node, "guests")) return is(`too old for ${capabilities.guests} (upgrade Baton on ${node.name})`);
  if (!hasSandbox || !os.startsWith("linux"))
    return cant("confine other users' sessions (that needs Linux with bubblewrap, or the owner's --trust-guests)");
  if (options.workspace.node === node.name) return cant("lend a directory to other users (use --send or --repo)");
  const { agent } = options.settings;
  const hasLogin =
    usesOwnLogin(options.settings) && agents.some(({ name, login }) => name === agent && login === "yes");
  return hasLogin ? cant(`lend the login of ${agent} to other users (pass --model)`) : undefined;
}

/** Leaves out whether the node has a free slot, which soon changes. */
export function misfitOf(node: NodeState, needs: Needs, fleet: Fleet): Misfit | undefined {
  const { labels, maxPermissions, hasSandbox } = node.profile;
  const { permissions } = needs.options.settings;
  const foreign = ownerMisfit(node, needs);
  if (foreign) return foreign;
  const missing = capabilitiesNeeded(needs, fleet).find((capability) => !hasCapability(node, capability));
  // A node that has enrolled and never started has stated no version.
  if (missing && node.profile.version) {
    return is(`too old for ${capabilities[missing]} (upgrade Baton on ${node.name})`);
  }
  if (node.standing !== "live") return is("offline");
  if (!takesWork(node)) return is("draining");
  const label = Object.entries(needs.options.placement.labels).find(([key, value]) => labels[key] !== value);
  if (label) return lacks(`label ${label.join("=")}`);
  const withoutAgent = agentMisfit(node, needs.options.settings);
  if (withoutAgent) return withoutAgent;
  if (!reachesModel(node, needs, fleet)) return lacks(`the model ${modelOn(node, needs, fleet)}`.trim());
  if (!isWithinCap(permissions, maxPermissions)) {
    return [`allows at most ${maxPermissions}, not ${permissions}`, `don't allow ${permissions}`];
  }
  if (permissions === "sandboxed" && !hasSandbox) return lacks("a sandbox");
  return isGuestOn(node, needs) ? guestMisfit(node, needs) : undefined;
}

function summarise(total: number, misfits: readonly Misfit[]): string {
  if (total === 0) return "no node has joined: add one with `baton node invite`";
  const counts = new Map<string, { one: string; count: number }>();
  for (const [one, many] of misfits) counts.set(many, { one, count: (counts.get(many)?.count ?? 0) + 1 });
  const parts = [...counts]
    .sort(([, a], [, b]) => b.count - a.count)
    .map(([many, { one, count }]) => `${count} ${count === 1 ? one.replace(/^is /, "") : many}`);
  return parts.length === 0 ? "" : `${total} ${total === 1 ? "node" : "nodes"}: ${parts.join(", ")}`;
}

export function isFull(node: NodeState): boolean {
  return node.running >= node.profile.slots;
}

/** The nodes that can take the session, best first, and why the others can't. */
export function place(needs: Needs, fleet: Fleet): Choice {
  const judge = (node: NodeState): Misfit | undefined =>
    misfitOf(node, needs, fleet) ?? (isFull(node) ? is("full") : undefined);

  const required = requiredNode(needs, fleet);
  if (required) {
    const node = fleet.nodes.find(({ name }) => name === required.node);
    // A draining node takes no work, but it still hands over a session that is moving away.
    const misfit = node
      ? judge(isMovingFrom(node.name, needs) ? { ...node, draining: false } : node)?.[0]
      : "was removed";
    if (node && !misfit) return { nodes: [node], reason: "" };
    const reason = `${required.node} ${misfit}, and the session needs it: ${required.because}`;
    return { nodes: [], reason, bound: required.because };
  }

  const misfits: Misfit[] = [];
  const nodes = fleet.nodes.filter((node) => {
    const misfit = judge(node);
    if (misfit) misfits.push(misfit);
    return !misfit;
  });
  const affinity = ({ id, name }: NodeState): number =>
    id === needs.location.nodeId ? 0 : name === needs.options.placement.preferNode ? 1 : 2;
  const { settings } = needs.options;
  const missingFallbacks = (node: NodeState): number =>
    settings.fallback.filter((agent) => !agent.includes("/") && agentMisfit(node, { ...settings, agent, model: "" }))
      .length;
  const { successorId, visited } = needs.location;
  const filesToFetch = ({ id }: NodeState): number =>
    needs.files.treeVersion === 0 || id === successorId ? 0 : visited.includes(id) ? 1 : 2;
  const isLaptop = (node: NodeState): number => Number(node.profile.kind === "local");
  const load = (node: NodeState): number => node.running / node.profile.slots;
  nodes.sort(
    (a, b) =>
      affinity(a) - affinity(b) ||
      missingFallbacks(a) - missingFallbacks(b) ||
      isLaptop(a) - isLaptop(b) ||
      filesToFetch(a) - filesToFetch(b) ||
      load(a) - load(b),
  );
  return { nodes, reason: summarise(fleet.nodes.length, misfits) };
}

/** Sessions of one line fit the same nodes, so if the first can't be placed, neither can the rest. */
export function lineOf(needs: Needs, fleet: Fleet): string {
  const { settings, placement } = needs.options;
  const required = requiredNode(needs, fleet)?.node;
  const node = required && isMovingFrom(required, needs) ? `from ${required}` : required;
  const { agent, model, permissions } = settings;
  const { owner } = needs.access;
  const borrowed = fleet.nodes.filter((each) => admits(each, needs.access) === "named" && !ownerMisfit(each, needs));
  return JSON.stringify([
    owner,
    borrowed.map(({ name }) => name),
    node,
    placement.labels,
    agent,
    model,
    permissions,
    capabilitiesNeeded(needs, fleet),
    fleet.nodes.some((each) => !isPersonal(each) && isGuestOn(each, needs)),
  ]);
}

/** Whether a new server could take from this line. One that waits for a budget, a parent or a certain node has no use for it. */
export function isOpenToNewNodes(line: string): boolean {
  if (!line.startsWith("[")) return false;
  const [, , requiredNode] = JSON.parse(line) as unknown[];
  return requiredNode === null;
}

/** Where the session could go on if its node were lost. */
export function explain(needs: Needs, fleet: Fleet): Explanation {
  const { nodeId } = needs.location;
  const { nodes, bound } = successorsOf(needs, fleet);
  const others = fleet.nodes.filter(({ id }) => id !== nodeId);
  const isAlone = fleet.nodes.length === 1 && nodeId !== "";
  const reason = bound ?? (isAlone ? "no other node has joined" : place(needs, { ...fleet, nodes: others }).reason);
  return { nodes: nodes.map(({ name }) => name), reason };
}

/** Where the session would go if its node fell silent. */
export function successorsOf(needs: Needs, fleet: Fleet): Choice {
  const { nodeId } = needs.location;
  const nodes = fleet.nodes.map((node) => (node.id === nodeId ? { ...node, standing: "silent" as const } : node));
  return place(needs, { ...fleet, nodes });
}
