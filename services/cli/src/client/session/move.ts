import { type Client, connect } from "@baton/client";
import { batonHome } from "@baton/config/home";
import { BatonError, hasCode, nodeNamed, type Receipt, type Session } from "@baton/protocol";
import { noteIfSoleCoordinator } from "../cluster/sole-coordinator.ts";
import { ownNode } from "../local.ts";
import { note, print } from "../output/output.ts";
import { confirm } from "../turn/ask.ts";
import { Printer } from "../turn/printer.ts";
import { noteConnection } from "../turn/watch.ts";

function isOn({ node, workspace }: Session, target: string): boolean {
  if (workspace?.node === target) return workspace.inPlace && (node === target || !node);
  return node === target;
}

async function requestMove(client: Client, { id, workspace }: Session, node: string, yes = false): Promise<Receipt> {
  try {
    return await client.act(id, { $case: "move", value: { node, copyDirectory: yes } });
  } catch (error) {
    if (!hasCode(error, "needs_consent")) throw error;
    await confirm(
      `Moving copies ${workspace?.dir} from ${workspace?.node} into the cluster, without what git ignores.`,
      false,
    );
    return client.act(id, { $case: "move", value: { node, copyDirectory: true } });
  }
}

/** Resolves to why the session did not arrive, or to nothing once it is there with its files. */
async function whenSettled(client: Client, { sessionId, after }: Receipt, target: string): Promise<string> {
  const printer = new Printer({ replies: process.stderr, notes: process.stderr, live: false, onlooker: false });
  const stayed = (why: string): string => `The session did not move to ${target}. ${why}`;
  let session: Session | undefined;
  let cursor = after;
  let hasBegunThere = false;
  try {
    for await (const event of client.watch(sessionId, { after, onConnection: noteConnection(printer) })) {
      cursor = Math.max(cursor, event.seq);
      if (["session_updated", "progress", "notice", "error"].includes(event.type)) printer.show(event);
      if (event.type === "session_updated") session = event.session;
      if (event.type === "checkpoint" && event.problem && event.node !== target) return stayed(event.problem);
      // The coordinator writes these two records. The node writes its first only once the files are in place.
      if (event.seq > 0 && event.type !== "node_changed" && event.type !== "user_message")
        hasBegunThere = event.node === target;
      if (!session || cursor < session.head) continue;
      if (isOn(session, target) && (hasBegunThere || session.state === "idle")) return "";
      if (session.state !== "idle" && !session.moveProblem) continue;
      // A watch may open with the state from just before the request.
      const now = await client.api.sessions.get({ sessionId });
      if (now.moveProblem) return now.moveProblem;
      if (now.state === "idle" && !isOn(now, target)) return stayed(`It is on ${now.node}.`);
    }
    return stayed("The watch ended.");
  } finally {
    printer.end();
  }
}

export async function move(
  sessionId: string,
  given: string,
  { yes, detach }: { yes?: boolean; detach?: boolean },
): Promise<void> {
  const client = connect();
  const [session, status] = await Promise.all([client.api.sessions.get({ sessionId }), client.api.cluster.status()]);
  const target = nodeNamed(status.nodes, given).name;
  const receipt = await requestMove(client, session, target, yes);
  if (target !== ownNode(batonHome())) noteIfSoleCoordinator(status);
  if (detach || isOn(session, target)) return print(receipt.message);
  note(receipt.message);

  const problem = await whenSettled(client, receipt, target);
  if (problem) throw new BatonError("conflict", problem);
  print(`The session is now on ${target}.`);
}
