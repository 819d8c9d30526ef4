// Hears that this computer is about to sleep or shut down, and holds that up for a moment.
import { spawn } from "node:child_process";
import { createInterface } from "node:readline";
import type { Logger } from "pino";

export interface Sleeper {
  /** The computer waits until this resolves, for a few seconds at most. */
  beforeSleep(): Promise<void>;
  afterSleep(): void;
}

interface Helper {
  send(line: string): void;
  end(): void;
}

/** Each helper ends when its input closes, and so with the node. One that is missing or refused just ends. */
function startHelper(command: string[], log: Logger, onLine: (line: string) => void = (): void => {}): Helper {
  const [program = "", ...args] = command;
  const child = spawn(program, args, { stdio: ["pipe", "pipe", "ignore"] });
  for (const emitter of [child, child.stdin]) emitter.on("error", (err) => log.debug({ err }, `${program} failed`));
  createInterface(child.stdout).on("line", onLine);
  return { send: (line) => void child.stdin.write(`${line}\n`), end: () => void child.stdin.end() };
}

const inhibit = ["--what=sleep:shutdown", "--mode=delay", "--who=Baton", "--why=Handing sessions over", "cat"];
const monitor = "gdbus monitor --system --dest org.freedesktop.login1 & read -r _; kill $!";

/** logind announces a sleep, and then waits for its delay locks to be released. */
function watchLogind(sleeper: Sleeper, log: Logger): () => void {
  const takeLock = (): Helper => startHelper(["systemd-inhibit", ...inhibit], log);
  let lock = takeLock();
  const signals = startHelper(["sh", "-c", monitor], log, (line) => {
    const [, begins] = /\.Manager\.PrepareFor(?:Sleep|Shutdown) \((true|false),\)/.exec(line) ?? [];
    const held = lock;
    if (begins === "true") void sleeper.beforeSleep().finally(held.end);
    if (begins !== "false") return;
    held.end();
    lock = takeLock();
    sleeper.afterSleep();
  });
  return (): void => {
    lock.end();
    signals.end();
  };
}

/** macOS waits for an observer of `NSWorkspaceWillSleepNotification` to return, which this one does at a line of input. */
const observer = `
ObjC.import("AppKit");
const say = (line) => $.NSFileHandle.fileHandleWithStandardOutput.writeData($(line + "\\n").dataUsingEncoding(4));
const hear = () => $.NSFileHandle.fileHandleWithStandardInput.availableData;
const on = (name, action) =>
  $.NSWorkspace.sharedWorkspace.notificationCenter.addObserverForNameObjectQueueUsingBlock(name, $(), $(), action);
on("NSWorkspaceWillSleepNotification", () => { say("sleep"); hear(); });
on("NSWorkspaceDidWakeNotification", () => say("wake"));
ObjC.import("unistd");
while ($.getppid() > 1) $.NSRunLoop.currentRunLoop.runUntilDate($.NSDate.dateWithTimeIntervalSinceNow(5));`;

function watchWorkspace(sleeper: Sleeper, log: Logger): () => void {
  const helper: Helper = startHelper(["osascript", "-l", "JavaScript", "-e", observer], log, (line) => {
    if (line === "sleep") void sleeper.beforeSleep().finally(() => helper.send(""));
    if (line === "wake") sleeper.afterSleep();
  });
  return helper.end;
}

/** Call the result to stop. */
export function watchSleep(sleeper: Sleeper, log: Logger): () => void {
  return (process.platform === "darwin" ? watchWorkspace : watchLogind)(sleeper, log);
}
