// Many nodes in one process: light-nodes.ts HOME INVITE NATS_URL FIRST COUNT SLOTS
// Each has a real link and real runners. They share their tools, and have no guardian.
import { join } from "node:path";
import { loadConfig } from "@baton/config";
import { NatsBus } from "@baton/link";
import { NodeProfile, nodeCapabilities, version } from "@baton/protocol";
import { systemClock as clock, systemRandom as random } from "@baton/runtime";
import { NodeTools } from "@baton/tools";
import { pino } from "pino";
import { NodeAgents } from "../../services/executor/src/agents/agents.ts";
import { Catalog } from "../../services/executor/src/agents/catalog.ts";
import { type ConnectOptions, connectLink } from "../../services/executor/src/link/connect.ts";
import { CoordinatorHttp } from "../../services/executor/src/link/http.ts";
import { dialNats } from "../../services/executor/src/link/nats.ts";
import { enrol } from "../../services/executor/src/node/enrolment.ts";
import { startNode } from "../../services/executor/src/node/node.ts";
import { NodeRepositories } from "../../services/executor/src/repository/repositories.ts";
import { FixedHistory } from "../../services/executor/src/workspace/fixed-history.ts";
import { filesOnDisk } from "../../services/executor/src/workspace/session-files.ts";
import { Workspaces } from "../../services/executor/src/workspace/workspaces.ts";

const [home = "", token = "", natsUrl = "", ...numbers] = process.argv.slice(2);
const [first = 0, count = 0, slots = 0] = numbers.map(Number);
const config = loadConfig(home);
const log = pino({ level: "error" });
const catalog = new Catalog(config, { home, env: process.env });
const tools = new NodeTools({ batonHome: home, roots: [], maxPermissions: "full" });
const profile = NodeProfile.create({
  version,
  slots,
  kind: "server",
  maxPermissions: "full",
  os: process.platform,
  providers: Object.keys(config.providers),
  capabilities: [...nodeCapabilities],
});

async function start(name: string) {
  const identity = await enrol({ home: join(home, "nodes", name), token, name });
  const http = new CoordinatorHttp([identity.url], identity);
  const dial: ConnectOptions["dial"] = async (credential, renew) =>
    new NatsBus(await dialNats({ identity, credential, renew, http, natsUrl, clock }), log);
  const common = { name, home, boot: 1, clock, random, log };
  const link = await connectLink({ ...common, nodeId: identity.nodeId, profile, http, dial });
  await startNode({
    ...common,
    link,
    tools,
    agents: new NodeAgents({ ...common, config, link, catalog, tools }),
    files: filesOnDisk({ ...common, link, workspaces: new Workspaces(home), history: new FixedHistory(home, clock) }),
    repositories: new NodeRepositories({ ...common, roots: [], allowHosts: [] }),
  }).ready;
}

let next = first;
const lanes = Array.from({ length: 8 }, async () => {
  while (next < first + count) await start(`light-${next++}`);
});
await Promise.all(lanes);
process.send?.("ready");
process.on("disconnect", () => process.exit());
