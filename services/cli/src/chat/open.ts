import type { Client } from "@baton/client";
import { batonHome } from "@baton/config/home";
import { BatonError, type ClusterStatus, type CreateRequest, isOutsideAgent, limits, Session } from "@baton/protocol";
import { note } from "../client/output/output.ts";
import { sessionRequest, startSession } from "../client/session/start-session.ts";
import { readAttachments } from "../client/turn/input.ts";
import type { SessionFlags } from "../session-flags.ts";
import { Chat } from "./chat.ts";
import { reachCluster } from "./cluster.ts";
import { noSessions, pickSession } from "./picker.ts";

interface ChatFlags extends SessionFlags {
  resume?: string | true;
  continue?: boolean;
  attach?: string[];
}

/** The user's own, never one that is shared with them. The registry lists pinned sessions first, however old they are. */
async function latestSession(client: Client): Promise<Session> {
  let { sessions } = await client.api.sessions.list({ mine: true, limit: 20 });
  if (sessions.at(-1)?.pinned)
    ({ sessions } = await client.api.sessions.list({ mine: true, limit: limits.maxListPage }));
  const [latest] = sessions.toSorted((a, b) => b.updatedAtMs - a.updatedAtMs);
  if (!latest) throw noSessions();
  return latest;
}

function sessionToCome({ settings, placement, workspace }: CreateRequest, status: ClusterStatus): Session {
  const { nodes, model } = status;
  const agent = settings?.agent || status.agent;
  const node = workspace?.node || placement?.node || placement?.preferNode;
  const origin = nodes.find(({ name }) => name === node)?.kind ?? "local";
  const named = settings?.model || (model?.ok && !isOutsideAgent(agent) ? model.detail : "");
  return Session.create({ node, origin, workspace, settings: { ...settings, agent, model: named } });
}

export async function openChat({ resume, continue: latest, attach, ...flags }: ChatFlags): Promise<void> {
  if (!process.stdin.isTTY || !process.stdout.isTTY || process.env.TERM === "dumb") {
    const advice = "Without one, use `baton run PROMPT`. `baton --help` lists the commands.";
    throw new BatonError("invalid", `The chat needs a terminal. ${advice}`);
  }
  const home = batonHome();
  const files = await readAttachments(attach);
  const { client, status } = await reachCluster(home);
  if (typeof resume === "string") flags.session = resume;
  else if (resume || latest) {
    flags.session = (await (resume ? pickSession(client) : latestSession(client)))?.id;
    if (!flags.session) return client.close();
  }
  const session =
    flags.session === undefined
      ? sessionToCome(sessionRequest(flags, home), status)
      : await startSession(client, flags, home);
  if (!session.settings?.model && !isOutsideAgent(session.settings?.agent) && status.model?.ok === false)
    note(status.model.detail);
  await new Chat({ client, home, flags, session, files }).run();
  // Input that is still being retried would keep the process.
  process.exit();
}
