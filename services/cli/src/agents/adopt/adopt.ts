import { realpathSync } from "node:fs";
import { mkdir, mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { type Client, connect } from "@baton/client";
import { BatonError, type ClusterStatus, counted, type Session } from "@baton/protocol";
import { noteIfSoleCoordinator } from "../../client/cluster/sole-coordinator.ts";
import { upload } from "../../client/files/seed.ts";
import { ownNode } from "../../client/local.ts";
import { type JsonFlag, note, print, printJson, printJsonLine, shortId } from "../../client/output/output.ts";
import { startSession } from "../../client/session/start-session.ts";
import { confirm } from "../../client/turn/ask.ts";
import { run } from "../../client/turn/run.ts";
import type { SessionFlags } from "../../session-flags.ts";
import { thisMachine } from "../known.ts";
import { type Candidate, choose, describeCandidates, findCandidates } from "./choose.ts";
import { importTurns, turnsOf } from "./history.ts";

interface AdoptFlags extends SessionFlags, JsonFlag {
  list?: boolean;
  yes?: boolean;
  prompt?: string;
  detach?: boolean;
}

const { home } = thisMachine;

/** A conversation needs its files, so it gets this directory or a copy where `run` would give it an empty one. */
async function withWorkspace(flags: AdoptFlags, dir: string): Promise<SessionFlags> {
  if (flags.cwd !== undefined || flags.send !== undefined || flags.scratch) return flags;
  const own = ownNode(home);
  const startsHere = own !== undefined && !flags.label && (flags.node ?? flags.preferNode ?? own) === own;
  if (startsHere && !flags.preferNode) return { ...flags, cwd: dir };
  await confirm(`Adopting copies ${dir} into the cluster, without what git ignores.`, flags.yes || flags.portable);
  return startsHere ? { ...flags, cwd: dir, portable: true } : { ...flags, portable: false, send: dir };
}

/** Gives the session the conversation twice: as its log, and as the agent's own memory. Returns how many turns it has. */
async function fill(
  client: Client,
  sessionId: string,
  { agent, conversation }: Candidate,
  root: string,
): Promise<number> {
  const staging = await mkdtemp(join(tmpdir(), "baton-adopt-"));
  try {
    await mkdir(join(staging, agent));
    const turns = turnsOf(await conversation.copyTo(join(staging, agent)));
    const knownSeq = await importTurns(client, sessionId, turns);
    await writeFile(
      join(staging, `${agent}.json`),
      JSON.stringify({ conversationId: conversation.id, root, knownSeq }),
    );
    await upload(client, sessionId, staging, home, "agent");
    return turns.length;
  } finally {
    await rm(staging, { recursive: true, force: true });
  }
}

/** The user may be about to close the laptop, and would learn only later that the session waits. */
function noteIfUnable({ settings, placement, workspace }: Session, { nodes }: ClusterStatus): void {
  const { agent, model } = settings ?? {};
  const named = placement?.node || workspace?.node;
  const offers = nodes
    .filter(({ name }) => !named || name === named)
    .flatMap((node) => node.agents.filter(({ name }) => name === agent));
  if (offers.some(({ login }) => model || login !== "no")) return;
  const step = offers.length > 0 ? "login" : "install";
  note(`Its prompts will wait until you run \`baton agent ${step} ${agent}\` on ${named || "a node"}.`);
}

export async function adopt(id: string | undefined, flags: AdoptFlags): Promise<void> {
  if (flags.session !== undefined)
    throw new BatonError("invalid", "Adopting makes a new session, so it takes no --session.");
  if (id === "") throw new BatonError("invalid", "The conversation's id is empty.");
  const dir = realpathSync(".");
  const candidates = await findCandidates(dir, flags.agent, id);
  if (flags.list) {
    if (!flags.json) return print(describeCandidates(candidates));
    return printJson(
      candidates.map(({ agent, title, conversation: { id, updatedAtMs } }) => ({ agent, id, title, updatedAtMs })),
    );
  }
  const client = connect();
  const status = await client.api.cluster.status();
  const chosen = await choose(candidates, id, flags.yes);
  const { agent, title } = chosen;
  const session = await startSession(client, { ...(await withWorkspace(flags, dir)), agent }, home, { title });
  const turns = await fill(client, session.id, chosen, dir).catch(async (error: unknown) => {
    // Half a conversation must not pass for the whole.
    await client.api.sessions.delete({ sessionId: session.id }).catch(() => {});
    throw error;
  });
  note(`Adopted "${title}" from ${agent}, with ${counted(turns, "turn")}. The original is as it was.`);
  noteIfUnable(session, status);
  if (session.workspace?.kind !== "fixed" || session.workspace.node !== ownNode(home)) noteIfSoleCoordinator(status);
  if (flags.prompt !== undefined)
    return run([flags.prompt], { session: session.id, json: flags.json, detach: flags.detach });
  if (flags.json) printJsonLine({ sessionId: session.id });
  else print(session.id);
  note(`Go on with: baton run --session ${shortId(session.id)} PROMPT`);
}
