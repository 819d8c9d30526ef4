import { build } from "plist";

export interface Service {
  name: string;
  role: "up" | "join";
  command: string[];
  directory: string;
  env: Record<string, string>;
}

/** Longer than a node's drain and last checkpoints, and then the coordinator's last replies, take by default. */
export const stopSeconds = 60;

const withoutSpecifiers = (text: string): string => text.replaceAll("%", "%%");
const quoted = (text: string): string => withoutSpecifiers(JSON.stringify(text));

/** With `user`, a service of the machine. */
export function systemdUnit(
  { role, command: [program = "", ...args], directory, env }: Service,
  user?: string,
): string {
  const machine = user ? "Wants=network-online.target\nAfter=network-online.target\n" : "";
  return `[Unit]
Description=Baton (${role})
StartLimitIntervalSec=0
${machine}
[Service]
${user ? `User=${withoutSpecifiers(user)}\n` : ""}ExecStart=${[program, ...args.map((arg) => arg.split("$").join("$$"))].map(quoted).join(" ")}
WorkingDirectory=${withoutSpecifiers(directory)}
Environment=${Object.entries(env)
    .map(([name, value]) => quoted(`${name}=${value}`))
    .join(" ")}
Restart=always
RestartSec=2
# Baton stops its own children, in order. A command that runs out of memory ends alone.
KillMode=mixed
OOMPolicy=continue
TimeoutStopSec=${stopSeconds}
LimitNOFILE=65536

[Install]
WantedBy=${user ? "multi-user" : "default"}.target
`;
}

export function launchdPlist({ name, command, directory, env }: Service, logPath: string): string {
  return `${build({
    Label: name,
    ProgramArguments: command,
    WorkingDirectory: directory,
    EnvironmentVariables: env,
    RunAtLoad: true,
    KeepAlive: true,
    ExitTimeOut: stopSeconds,
    // Otherwise launchd throttles the job's CPU and disk.
    ProcessType: "Interactive",
    StandardOutPath: logPath,
    StandardErrorPath: logPath,
  })}\n`;
}
