import { randomInt } from "node:crypto";

/**
 * A mark is a number that every descendant of a process inherits, whatever session or parent it ends up with. It is
 * carried twice: in this variable, and on Linux as the limit on file locks, which no kernel has enforced since 2.4.
 * The limit survives `env -i` and the daemons that overwrite their environment with a title. The variable survives
 * `su`, which resets limits. A cgroup would need delegation, and a PID namespace would break `sudo` and `ps`.
 */
const variable = "BATON_PROCESS_MARKS";
const inEnvironment = new RegExp(`${variable}=([\\d,]+)`);

/** Far above any limit that someone would set. */
export function newMark(): number {
  return randomInt(2 ** 40, 2 ** 48);
}

/** Keeps this process's own marks, for a node that runs inside another node's command. */
export function markedEnvironment(env: NodeJS.ProcessEnv, mark: number): NodeJS.ProcessEnv {
  const inherited = process.env[variable];
  return { ...env, [variable]: inherited ? `${inherited},${mark}` : `${mark}` };
}

/** Node can't set a limit, so bash does. macOS has no such limit. */
export function markingCommand(mark: number): string {
  return `ulimit -Sx ${mark} 2>/dev/null`;
}

export function marksIn(environment: string, limits = ""): number[] {
  const inherited = inEnvironment.exec(environment)?.[1]?.split(",") ?? [];
  return [...inherited, ...(/^Max file locks +(\d+)/m.exec(limits)?.slice(1) ?? [])].map(Number);
}
