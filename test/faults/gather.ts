import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { type Client, connect } from "@baton/client";
import { formatToken, routes } from "@baton/protocol";
import type { Cluster } from "../support/cluster.ts";
import { eventually } from "../support/eventually.ts";
import { codeOf, linkAs } from "../support/link.ts";
import { modelKey } from "../support/model/model.ts";
import { ofType } from "../support/sessions.ts";
import type { Account, Evidence, Story } from "./evidence.ts";
import { nodes } from "./plan.ts";

const pathsIn = (dir: string) => readdirSync(dir, { recursive: true, encoding: "utf8" });

export async function accountOf(client: Client, story: Story): Promise<Account> {
  const log = await eventually(() => client.archive(story.id));
  const started = ofType(log.records.slice(story.inherited), "subagent_started");
  const subagents = await Promise.all(started.map(({ childId }) => eventually(() => client.archive(childId))));
  const stored = [...(await eventually(() => client.tree(story.id, "current"))).keys()];
  const hasAll = ({ after, events, failure }: Story["watchers"][number]) =>
    failure || (events.findLast(({ seq }) => seq > 0)?.seq ?? after) >= log.session.head;
  // One that never catches up is for the check to report.
  await eventually(() => story.watchers.every(hasAll), 30_000).catch(() => {});
  const { dir } = story.workspace;
  const home = dir ? { made: pathsIn(dir), notes: readFileSync(join(dir, "notes"), "utf8") } : undefined;
  const { id, workspace, inherited, sent, watchers, ownLines, bulk } = story;
  return { story: { id, workspace, inherited, sent, watchers, ownLines, bulk }, log, subagents, stored, home };
}

export function findKey(cluster: Cluster, accounts: readonly Account[]) {
  const files = nodes.flatMap((node) => pathsIn(cluster.homeOf(node)).map((path) => join(cluster.homeOf(node), path)));
  return [
    ...files.filter((file) => existsSync(file) && statSync(file).isFile() && readFileSync(file).includes(modelKey)),
    ...accounts.filter((account) => JSON.stringify(account).includes(modelKey)).map(({ story }) => story.id),
  ];
}

/** Asks each coordinator for an idle session: with no token, with a wrong one, and as each node that once held it. */
export async function trespass(cluster: Cluster, { log: { session, records } }: Account) {
  const trespasses: Evidence["trespasses"] = [];
  const sessionId = session.id;
  const attempt = async (what: string, expected: string, request: () => Promise<string>) => {
    // A coordinator may still be finding its way back to the database.
    const code = await eventually(async () => (await request()).replace(/^unavailable$/, ""));
    trespasses.push({ what: `${what} for ${sessionId}`, expected, code });
  };
  for (const url of cluster.urls) {
    await attempt("a request with no token", "401", async () => {
      const body = JSON.stringify({ sessionId });
      return String((await fetch(url + routes.api("sessions", "read"), { method: "POST", body })).status);
    });
    const stranger = connect({ token: formatToken({ url, secret: "0".repeat(48) }) });
    await attempt("a wrong token", "unauthenticated", () => codeOf(stranger.api.sessions.read({ sessionId })));
    stranger.close();
    for (const [node, epoch] of new Map(records.filter(({ node }) => node).map(({ node, epoch }) => [node, epoch]))) {
      const link = linkAs(cluster, node, url);
      const holding = { sessionId, epoch };
      await attempt(`${node}'s read of the log`, "not_held", () => codeOf(link.call("readLog", { holding, after: 0 })));
      await attempt(`${node}'s read of the files`, "not_held", () =>
        codeOf(link.call("readRoot", { sessionId, tree: "current" })),
      );
      await link.close();
    }
  }
  return trespasses;
}
