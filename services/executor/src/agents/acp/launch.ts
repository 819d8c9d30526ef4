import { existsSync, realpathSync, statSync } from "node:fs";
import { dirname, isAbsolute, join } from "node:path";
import type { ModelOptions } from "@baton/models";
import { ModelError, messageOf, type Policy } from "@baton/protocol";
import type { Confinement, Extras, NodeTools, OutsideTools, PipedProcess } from "@baton/tools";
import { Gateway } from "./gateway.ts";
import type { AgentSpec, Launch, LaunchContext, Machine } from "./spec.ts";

export interface Launched extends Pick<Launch, "mode" | "meta"> {
  tree: PipedProcess;
  /** Blanks out the agent's logins. */
  redact(text: string): string;
}

export interface LaunchRequest extends Omit<LaunchContext, "model" | "readText"> {
  policy: Policy;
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

/** The program, the scripts among its arguments, and the packages that Node would find from those. */
function programFiles({ command, args }: Launch): string[] {
  const files = [command, ...args].filter((arg) => isAbsolute(arg) && existsSync(arg) && statSync(arg).isFile());
  const above = (path: string): string[] => (path === "/" ? [] : [dirname(path), ...above(dirname(path))]);
  const directories = new Set(files.flatMap((file) => above(realpathSync(file))));
  return [...files, ...[...directories].flatMap((each) => [join(each, "node_modules"), join(each, "package.json")])];
}

function extrasOf(launch: Launch, stateDir: string): Extras {
  const { readable = [], writable = [], hosts = [], hidden } = launch.sandbox ?? {};
  return { readable: [...readable, ...programFiles(launch)], writable: [...writable, stateDir], hosts, hidden };
}

/** A guest's agent finds none of the logins and settings of the node's user, which its commands could read. */
function guestContext<Context extends Machine>(context: Context): Context {
  return { ...context, env: { PATH: context.env.PATH, HOME: join(context.home, "no-home") } };
}

/** Starts an agent's process, confined as the session's commands would be, and with a gateway if it has a model. */
export async function launchAgent(spec: AgentSpec, request: LaunchRequest): Promise<Launched> {
  const { upstream, tools, policy, startProcess, ...given } = request;
  const context = tools.isGuest ? guestContext(given) : given;
  let gateway: Gateway | undefined;
  let confinement: Confinement | undefined;
  const close = async (): Promise<void> => {
    gateway?.close();
    await confinement?.close();
  };
  try {
    gateway = upstream && new Gateway(upstream, await tools.listen(policy));
    const launch = await spec.launch({ ...context, model: gateway?.model, readText: tools.readText });
    confinement = await tools.confine(policy, extrasOf(launch, context.stateDir));
    const [command = "", ...args] = [...(confinement?.prefix ?? []), launch.command, ...launch.args];
    // The gateway, and servers that the agent runs for itself, are on loopback.
    const inherited = { ...context.env, ...confinement?.env };
    const bypassed = [inherited.no_proxy ?? inherited.NO_PROXY, "127.0.0.1"].filter(Boolean).join(",");
    const env = { ...confinement?.env, NO_PROXY: bypassed, no_proxy: bypassed, ...launch.env };
    const tree = await startProcess(command, args, { cwd: context.root, env });
    void tree.ended.then(close);
    return { tree, mode: launch.mode, meta: launch.meta, redact: redactor(launch, gateway?.model.token) };
  } catch (cause) {
    await close();
    throw new ModelError("agent_failed", `The agent ${spec.name} could not be started: ${messageOf(cause)}`, { cause });
  }
}
