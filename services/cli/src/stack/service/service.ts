import { spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import { appendFileSync, existsSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { homedir, userInfo } from "node:os";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { batonHome } from "@baton/config/home";
import { BatonError, messageOf } from "@baton/protocol";
import { note, print } from "../../client/output/output.ts";
import { holdsSecret } from "../../flags.ts";
import { distPath, privateDirectory } from "../paths.ts";
import { launchdPlist, type Service, stopSeconds, systemdUnit } from "./files.ts";

interface Flags {
  system?: boolean;
  print?: boolean;
}

interface Manager {
  path: string;
  content(service: Service): string;
  start(): void | Promise<void>;
  stop(): void | Promise<void>;
  advice: string;
}

function run(program: string, ...args: string[]): void {
  const { status, stderr, error } = spawnSync(program, args, { encoding: "utf8" });
  if (status === 0) return;
  throw new BatonError(
    "conflict",
    `\`${program} ${args.join(" ")}\` failed: ${error ? messageOf(error) : stderr.trim()}`,
  );
}

function systemd(name: string, system = false): Manager {
  const scope = system ? [] : ["--user"];
  const systemctl = (...args: string[]): void => run("systemctl", ...scope, ...args);
  const userUnits = join(process.env.XDG_CONFIG_HOME || join(homedir(), ".config"), "systemd/user");
  const log = `Its log: ${["journalctl", ...scope, "-u", name].join(" ")}`;
  return {
    path: join(system ? "/etc/systemd/system" : userUnits, `${name}.service`),
    content: (service): string => systemdUnit(service, system ? userInfo().username : undefined),
    start(): void {
      systemctl("daemon-reload");
      systemctl("enable", name);
      systemctl("restart", name);
    },
    stop: (): void => systemctl("disable", "--now", name),
    advice: system ? log : `${log}\nTo keep it running while you are logged out: loginctl enable-linger`,
  };
}

export function launchd(name: string, home: string): Manager {
  const path = join(homedir(), "Library/LaunchAgents", `${name}.plist`);
  const domain = `gui/${userInfo().uid}`;
  const logPath = join(home, `${name}.log`);
  const target = `${domain}/${name}`;
  async function stop(): Promise<void> {
    // It fails if the job is not loaded, which is the state wanted.
    spawnSync("launchctl", ["bootout", target]);
    // It returns while the job is still stopping, and until the job is gone `bootstrap` fails with an I/O error.
    const deadline = performance.now() + (stopSeconds + 5) * 1000;
    while (spawnSync("launchctl", ["print", target]).status === 0) {
      if (performance.now() > deadline)
        throw new BatonError("conflict", `${name} is still stopping. See \`launchctl print ${target}\`.`);
      await sleep(200);
    }
  }
  return {
    path,
    content: (service): string => launchdPlist(service, logPath),
    async start(): Promise<void> {
      await stop();
      run("launchctl", "bootstrap", domain, path);
    },
    stop,
    advice: `Its log: ${logPath}`,
  };
}

/** Each home has services of its own. */
function managerFor(role: Service["role"], home: string, { system }: Flags): [name: string, Manager] {
  const suffix = home === batonHome({}) ? "" : `-${createHash("sha256").update(home).digest("hex").slice(0, 8)}`;
  const name = `baton-${role}${suffix}`;
  if (process.platform === "linux") return [name, systemd(name, system)];
  if (process.platform === "darwin" && !system) return [name, launchd(name, home)];
  throw new BatonError("invalid", "Services need systemd on Linux, or launchd on macOS, where they belong to a user.");
}

/** Whether this home runs `up` or `join`. A home that has ever run `up` has its lock file. */
export function usualRole(): Service["role"] {
  const has = (path: string): boolean => existsSync(join(batonHome(), path));
  return has("node.json") && !has("run/up.lock") ? "join" : "up";
}

export async function install(role: Service["role"], args: string[], flags: Flags): Promise<void> {
  const home = batonHome();
  const [name, manager] = managerFor(role, home, flags);
  const envFile = join(home, "service.env");
  const content = manager.content({
    name,
    role,
    directory: process.cwd(),
    command: [process.execPath, `--env-file=${envFile}`, distPath("../bin/baton.js"), role, ...args],
    env: { BATON_HOME: home, BATON_NO_LOGIN_LINK: "1", PATH: process.env.PATH ?? "" },
  });
  if (flags.print) return void process.stdout.write(content);
  if (args.some(holdsSecret)) {
    const message = `Others on this machine can read a service's flags. Put the secret in ${envFile}, as BATON_JOIN_TOKEN=… or BATON_DATABASE_URL=…`;
    throw new BatonError("invalid", message);
  }
  privateDirectory(home, "run");
  appendFileSync(envFile, "", { mode: 0o600 });
  mkdirSync(dirname(manager.path), { recursive: true });
  writeFileSync(manager.path, content);
  await manager.start();
  print(`Started ${name}, from ${manager.path}`);
  note(`It has none of this shell's variables but PATH. Put keys in ${envFile}, as NAME=value.\n${manager.advice}`);
}

export async function remove(role: Service["role"], flags: Flags): Promise<void> {
  const [name, manager] = managerFor(role, batonHome(), flags);
  if (!existsSync(manager.path))
    throw new BatonError("not_found", `This home has no service for \`baton ${role}\` at ${manager.path}.`);
  await manager.stop();
  rmSync(manager.path);
  print(`Removed ${name}. The data stays in ${batonHome()}.`);
}
