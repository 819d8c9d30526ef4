import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { type Event, parseToken } from "@baton/protocol";
import { expect, test } from "vitest";
import { projectRoot } from "../support/baton.ts";
import { eventually } from "../support/eventually.ts";
import { useMachines } from "../support/machines.ts";
import { Running } from "../support/processes.ts";
import { ofType, untilExists } from "../support/sessions.ts";

const machines = useMachines();
const space = (name: string) => `baton-${process.pid}-${name}`;
const inside = (name: string) => ["ip", "netns", "exec", space(name)];
const ip = (name: string, command: string) => execFileSync("ip", ["-n", space(name), ...command.split(" ")]);

/** Each spoke has a cable to the hub and nothing else. The laptop drops whatever it did not ask for. */
function buildNetwork() {
  for (const name of ["hub", "server", "laptop"]) {
    execFileSync("ip", ["netns", "add", space(name)]);
    machines.own({ stop: () => execFileSync("ip", ["netns", "delete", space(name)]) });
    ip(name, "link set lo up");
  }
  for (const [n, name] of ["server", "laptop"].entries()) {
    ip("hub", `link add ${name} type veth peer name eth0 netns ${space(name)}`);
    ip("hub", `addr add 10.9.${n}.1/24 dev ${name}`);
    ip("hub", `link set ${name} up`);
    ip(name, `addr add 10.9.${n}.2/24 dev eth0`);
    ip(name, "link set eth0 up");
    ip(name, `route add default via 10.9.${n}.1`);
  }
  ip("laptop", "rule add not ipproto tcp dport 7420 to 10.9.0.0/16 priority 10 lookup 10");
  ip("laptop", "route add blackhole 10.9.0.0/16 table 10");
}

async function startModelInHub() {
  const script = `
    import { startModel, steps } from ${JSON.stringify(join(projectRoot, "test/support/model/model.ts"))};
    const run = ({ prompt }) => ({ calls: [{ name: "bash", input: { command: prompt } }] });
    console.log(JSON.stringify((await startModel(steps(run, ({ results }) => results.join() || "Done."))).config));`;
  const args = [...inside("hub").slice(1), process.execPath, "--import=tsx", machines.file("model.mts", script)];
  const [config = ""] = await new Running("model", "ip", args, { cwd: projectRoot }).waitFor(/^\{.*\}$/m);
  return JSON.parse(config);
}

test("over TLS with the pinned CA, a laptop that only dials out is cut off, loses its turn, and comes back", async () => {
  buildNetwork();
  const config = { ...(await startModelInHub()), cluster: { lease_seconds: 4 } };
  await machines.start("hub", ["up", "--listen", "0.0.0.0"], { config, under: inside("hub") });
  const on = (name: string, ...args: string[]) => machines.output(name, args, { under: inside(name) });
  const pool = await on("hub", "token", "create", "pool", "--role", "join", "--quiet");
  expect(parseToken(pool)).toMatchObject({ url: "https://10.9.0.1:7420", ca: expect.stringContaining("CERTIFICATE") });
  for (const name of ["server", "laptop"])
    await machines.start(name, ["join", pool, "--name", name], { under: inside(name) });
  await on("laptop", "login", await on("hub", "token", "create", "laptop", "--quiet"));
  const run = ["run", "--scratch", "--permissions", "full"];
  const id = await on("laptop", ...run, "--prefer-node", "laptop", "--detach", "head -c 2000000 /dev/urandom > large");
  await on("laptop", "watch", id, "--until-idle");

  const watcher = machines.run(
    "laptop",
    ["run", "--session", id, "--json", untilExists(join(machines.root, "never"))],
    { under: inside("laptop") },
  );
  await eventually(async () => (await on("hub", "session", "export", id)).split("call_started").length === 3);
  ip("hub", "route add blackhole 10.9.1.2/32");
  await on("hub", "watch", id, "--until-idle");
  expect(await on("hub", "run", "--session", id, "wc -c < large")).toContain("2000000");

  ip("hub", "route delete blackhole 10.9.1.2/32");
  const events: Event[] = (await watcher).stdout
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
  expect(ofType(events, "tool_result")).toMatchObject([{ status: "unknown" }]);
  expect(ofType(events, "node_changed")).toMatchObject([{ from: "laptop", reason: "failover" }]);
  expect(events.at(-1)).toMatchObject({ type: "done", reason: "completed" });
  expect(await on("laptop", ...run, "--node", "laptop", "echo back")).toContain("back");
});
