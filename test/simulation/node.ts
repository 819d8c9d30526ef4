import { mkdirSync } from "node:fs";
import { BootRef, encode, hasCode, NodeProfile, nodeCapabilities, routes, secretOf, version } from "@baton/protocol";
import { systemRandom as random } from "@baton/runtime";
import { createUser } from "@nats-io/nkeys";
import { serveBlobs } from "../../services/coordinator/src/api/blobs.ts";
import { enrol } from "../../services/coordinator/src/link/membership.ts";
import { connectLink } from "../../services/executor/src/link/connect.ts";
import type { Http } from "../../services/executor/src/link/http.ts";
import { type RunningNode, startNode } from "../../services/executor/src/node/node.ts";
import { FixedHistory } from "../../services/executor/src/workspace/fixed-history.ts";
import { filesOnDisk } from "../../services/executor/src/workspace/session-files.ts";
import { Workspaces } from "../../services/executor/src/workspace/workspaces.ts";
import { simulatedAgents } from "./agents.ts";
import type { SimulatedCoordinator } from "./coordinator.ts";
import { diskOf } from "./disks.ts";
import { SimulatedBus } from "./nats.ts";
import { Process } from "./process.ts";
import type { Simulation } from "./simulation.ts";
import { simulatedTools } from "./tools.ts";

const notSimulated = (): never => {
  throw new Error("Byte streams and repositories are not simulated");
};

/** The real node and its real file code, with stand-ins for its model and its commands. */
export class SimulatedNode {
  readonly home: string;
  process: Process;
  nodeId = "";
  #boot = 0;
  running?: RunningNode;

  constructor(
    readonly simulation: Simulation,
    readonly host: string,
  ) {
    this.home = `${diskOf(host)}/home`;
    this.process = new Process(host);
    mkdirSync(this.home, { recursive: true });
  }

  async enrol() {
    const { coordinators, client } = this.simulation;
    const invite = secretOf((await client.api.nodes.invite()).token);
    const request = { name: this.host, secret: random.hex(24), natsPublicKey: createUser().getPublicKey() };
    const enrolment = await coordinators[0]?.serve(({ parts }) => enrol(parts, invite, request));
    this.nodeId = enrolment?.nodeId ?? "";
  }

  /** Starts a boot, on which nothing runs yet. */
  async connect() {
    const { nodeId, host } = this;
    const clock = Object.assign(new Process(host), { skewMs: this.process.skewMs });
    this.process.kill();
    [this.process, this.running] = [clock, undefined];
    const common = { boot: ++this.#boot, clock, random, log: this.simulation.logOf(host) };
    const profile = NodeProfile.create({
      version,
      kind: "server",
      slots: 4,
      trustsGuests: true,
      maxPermissions: "full",
      providers: ["simulated"],
      agents: [{ name: "outside", login: "unknown" }],
      capabilities: [...nodeCapabilities],
    });
    const dial = () => SimulatedBus.dial(this.simulation.nats, clock, common.log);
    return { ...common, link: await connectLink({ ...common, nodeId, profile, http: this.httpFrom(clock), dial }) };
  }

  /** Resolves once it has its lease. */
  async restart() {
    const { simulation, home, host } = this;
    const common = await this.connect();
    const { clock } = common;
    const onDisk = filesOnDisk({
      ...common,
      home,
      workspaces: new Workspaces(home),
      history: new FixedHistory(home, clock),
    });
    const files: typeof onDisk = {
      ...onDisk,
      open(assignment, holder) {
        simulation.holders.note(assignment, host);
        return onDisk.open(assignment, holder);
      },
    };
    const tools = simulatedTools(simulation, clock);
    const agents = simulatedAgents(simulation, clock, home);
    const node = startNode({
      ...common,
      name: host,
      files,
      tools,
      agents,
      repositories: { clone: notSimulated, publish: notSimulated },
    });
    node.stopped.catch((error) => clock.isAlive && simulation.crashes.push(`${host}: ${error}`));
    this.running = node;
    await node.ready;
  }

  /** The guardian outlives the node, and reports its death once. */
  kill() {
    this.process.kill();
    const [guardian, body] = [new Process(this.host), encode(BootRef, { boot: this.#boot })];
    for (const coordinator of this.simulation.coordinators)
      coordinator.request(guardian, 2000, ({ parts }) => parts.link.answer("died", this.nodeId, body)).catch(() => {});
  }

  async terminate() {
    await this.running?.leave(1000);
    this.kill();
  }

  httpFrom(client: Process): Http {
    const coordinators = [...this.simulation.coordinators];
    const inUse = () => coordinators[0] as SimulatedCoordinator;
    const giveUpOn = (url: string) => void (url === inUse().url && coordinators.push(...coordinators.splice(0, 1)));
    const post = async (path: string, body: Uint8Array, timeoutMs = 30_000) => {
      const [, sessionId, verb = ""] = /^\/blobs\/(\w+)\/(.+)/.exec(path) ?? [];
      const [coordinator, { nodeId }, sent] = [inUse(), this, Buffer.from(body)];
      try {
        return await coordinator.request(client, timeoutMs, ({ parts }) =>
          sessionId
            ? serveBlobs(parts, { kind: "node", nodeId }, sessionId, verb, sent)
            : parts.link.answer(path.replace(routes.link(""), ""), nodeId, sent),
        );
      } catch (error) {
        if (hasCode(error, "unavailable")) giveUpOn(coordinator.url);
        throw error;
      }
    };
    return {
      get url() {
        return inUse().url;
      },
      post,
      giveUpOn,
      stream: notSimulated,
      connect: notSimulated,
      dispatcher: { dispatch: notSimulated },
      watchStreams() {},
      learn() {},
      followCa() {},
      async close() {},
    };
  }
}
