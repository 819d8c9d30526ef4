import { existsSync, statSync } from "node:fs";
import { isAbsolute } from "node:path";
import type { ModelOptions } from "@baton/models";
import { ModelError, messageOf, splitModelName } from "@baton/protocol";
import type { Confinement, NodeTools, OutsideTools, PipedProcess } from "@baton/tools";
import { Gateway } from "./gateway.ts";
import type { AgentSpec, Launch, LaunchContext } from "./spec.ts";

export interface Launched extends Pick<Launch, "mode" | "meta"> {
  tree: PipedProcess;
  /** Blanks out the agent's logins. */
  redact(text: string): string;
}

export interface LaunchRequest extends Omit<LaunchContext, "model"> {
  /** Where the gateway sends the agent's requests, if the session names a model. */
  upstream?: ModelOptions;
  tools: OutsideTools;
  startProcess: NodeTools["startProcess"];
}

const secretName = /KEY|TOKEN|SECRET|PASSWORD|CREDENTIALS?$/i;
/** A shorter value, such as "none" or "4096", is no login, and blanking it would spoil other text. */
const minSecretChars = 12;

function redactor({ env, secrets = [] }: Launch, token?: string): (text: string) => string {
  const named = Object.entries(env).flatMap(([name, value = ""]) =>
    secretName.test(name) && !value.startsWith("/") ? [value] : [],
  );
  const all = [...named, ...secrets, token ?? ""].filter(({ length }) => length >= minSecretChars);
  // On the agent's stdout they are inside JSON strings.
  const forms = [...new Set(all.flatMap((secret) => [JSON.stringify(secret).slice(1, -1), secret]))];
  return (text) => forms.reduce((rest, secret) => rest.replaceAll(secret, "[hidden]"), text);
}

/**
 * Runs in the sandbox, whose only network is its own loopback. It leads one port there to the gateway's Unix socket,
 * and then starts the agent.
 */
const forwarder = `
const net = require("node:net"), [socket, port, command, ...args] = process.argv.slice(1);
net.createServer((near) => {
  const far = net.connect(socket);
  near.on("error", () => far.destroy()).pipe(far.on("error", () => near.destroy())).pipe(near);
}).listen(Number(port), "127.0.0.1", () => {
  process.on("SIGTERM", () => {});
  require("node:child_process").spawn(command, args, { stdio: "inherit" }).on("exit", (code) => process.exit(code ?? 1));
});`;

async function confine(
  launch: Launch,
  gateway: Gateway,
  { tools, stateDir }: LaunchRequest,
): Promise<[Launch, Confinement]> {
  const { readable = [], writable = [], hosts = [] } = launch.sandbox ?? {};
  const { url, socketPath } = gateway;
  gateway.hosts = hosts;
  // With a command such as `node`, the agent's program is one of the arguments.
  const scripts = launch.args.filter((arg) => isAbsolute(arg) && existsSync(arg) && statSync(arg).isFile());
  const confinement = await tools.sandbox({
    readable: [...readable, launch.command, ...scripts, process.execPath, socketPath],
    writable: [...writable, stateDir],
  });
  const [command = "", ...prefix] = confinement.prefix;
  const forward = [process.execPath, "-e", forwarder, "--", socketPath, new URL(url).port];
  const proxy = { HTTPS_PROXY: url, https_proxy: url, NODE_USE_ENV_PROXY: "1" };
  const env = { ...launch.env, ...proxy, NO_PROXY: "127.0.0.1", no_proxy: "127.0.0.1" };
  return [{ ...launch, command, args: [...prefix, ...forward, launch.command, ...launch.args], env }, confinement];
}

/** The gateway is on loopback, which a proxy can't reach. */
function bypassProxy(launch: Launch, env: NodeJS.ProcessEnv): Launch {
  const list = [env.no_proxy ?? env.NO_PROXY, "127.0.0.1"].filter(Boolean).join(",");
  return { ...launch, env: { NO_PROXY: list, no_proxy: list, ...launch.env } };
}

/** Starts an agent's process, with a gateway if it needs one for its model or its sandbox. */
export async function launchAgent(spec: AgentSpec, request: LaunchRequest): Promise<Launched> {
  const { upstream, tools: _, startProcess, ...context } = request;
  const gateway = upstream || context.confined ? await Gateway.open(upstream, context.confined) : undefined;
  let confinement: Confinement | undefined;
  const close = (): Promise<unknown> => Promise.all([gateway?.close(), confinement?.close()]);
  try {
    const model = upstream &&
      gateway && {
        id: splitModelName(upstream.name).id,
        type: upstream.traits.type,
        baseUrl: gateway.url,
        token: gateway.token,
      };
    let launch = await spec.launch({ ...context, model });
    if (gateway && context.confined) [launch, confinement] = await confine(launch, gateway, request);
    else if (gateway) launch = bypassProxy(launch, context.env);
    const tree = await startProcess(launch.command, launch.args, { cwd: context.root, env: launch.env });
    void tree.ended.then(close);
    return { tree, mode: launch.mode, meta: launch.meta, redact: redactor(launch, gateway?.token) };
  } catch (cause) {
    await close();
    throw new ModelError("agent_failed", `The agent ${spec.name} could not be started: ${messageOf(cause)}`, { cause });
  }
}
