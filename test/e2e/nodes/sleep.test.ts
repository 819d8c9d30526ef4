import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { startCluster } from "../../support/cluster.ts";
import { eventually } from "../../support/eventually.ts";
import { steps } from "../../support/model/model.ts";
import { Running } from "../../support/processes.ts";
import { bash, begin, untilExists } from "../../support/sessions.ts";

/** A system bus of the test's own, with python-dbusmock's logind on it. A real one would put this computer to sleep. */
async function startLogind(directory: string) {
  const env = { ...process.env, DBUS_SYSTEM_BUS_ADDRESS: `unix:path=${join(directory, "bus")}` };
  const flags = ["--session", "--nofork", "--print-address", `--address=${env.DBUS_SYSTEM_BUS_ADDRESS}`];
  await new Running("dbus", "dbus-daemon", flags).waitFor("unix:");
  new Running("logind", "/usr/bin/python3", ["-m", "dbusmock", "--system", "--template", "logind"], { env });
  const call = (method: string, ...args: string[]) => {
    const target = ["--system", "--dest", "org.freedesktop.login1", "--object-path", "/org/freedesktop/login1"];
    return execFileSync("gdbus", ["call", ...target, "--method", method, ...args], { env, stdio: "pipe" }).toString();
  };
  const manager = "org.freedesktop.login1.Manager";
  const isHeldUp = () => /sleep.*Baton.*delay/.test(call(`${manager}.ListInhibitors`));
  await eventually(() => !isHeldUp());
  return {
    address: env.DBUS_SYSTEM_BUS_ADDRESS,
    isHeldUp,
    announce: (begins: boolean) =>
      call("org.freedesktop.DBus.Mock.EmitSignal", manager, "PrepareForSleep", "b", `[<${begins}>]`),
  };
}

test.runIf(process.platform === "linux")(
  "a laptop hands over what can go on elsewhere before it sleeps, and keeps the rest",
  async () => {
    const cluster = await startCluster({ nodes: { server: [] }, config: { agent: { permissions: "full" } } });
    onTestFinished(() => cluster.stop());
    const logind = await startLogind(cluster.directory());
    await cluster.join("laptop", ["--kind", "local"], { env: { DBUS_SYSTEM_BUS_ADDRESS: logind.address } });
    await eventually(logind.isHeldUp);
    const [dir, woken] = [cluster.directory(), join(cluster.directory(), "woken")];
    cluster.model.script = steps(
      { calls: [bash(`echo half > partial; echo started; ${untilExists(woken)}`)] },
      { calls: [bash("cat partial")] },
      "Done.",
    );
    const movable = await begin(cluster.client, "go", { placement: { preferNode: "laptop" } });
    const fixed = await begin(cluster.client, "go", { workspace: { kind: "fixed", node: "laptop", dir } });
    await Promise.all([movable.seen("tool_output"), fixed.seen("tool_output")]);

    logind.announce(true);
    await eventually(() => !logind.isHeldUp());
    await cluster.freeze("laptop");
    expect(await movable.seen("done")).toMatchObject({ reason: "completed", node: "server" });
    expect(movable.all("node_changed").map(({ reason }) => reason)).toEqual(["placed", "drained"]);
    expect(movable.all("tool_result")).toMatchObject([{ status: "cancelled" }, { output: "half\n" }]);

    await cluster.thaw("laptop");
    logind.announce(false);
    await eventually(logind.isHeldUp);
    execFileSync("touch", [woken]);
    expect(await fixed.seen("done")).toMatchObject({ reason: "completed", node: "laptop" });
    expect(fixed.all("tool_result").map(({ status }) => status)).toEqual(["success", "success"]);
    await eventually(async () =>
      (await cluster.client.api.nodes.list()).nodes.every(({ state }) => state === "online"),
    );
  },
);
