import { mkdirSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { type Result, Running } from "./processes.ts";

export const projectRoot = join(import.meta.dirname, "../..");
export const batonPath = join(projectRoot, "bin/baton.js");

/** A local node reads instructions and skills from its user's home, so tests must not run in the developer's. */
export const emptyHome = join(tmpdir(), `baton-test-home-${process.getuid?.()}`);
mkdirSync(emptyHome, { recursive: true });

export interface BatonOptions {
  home: string;
  cwd?: string;
  env?: NodeJS.ProcessEnv;
  /** What failures call the process. */
  name?: string;
  /** A command to run it under, such as `ip netns exec`. */
  under?: string[];
  /** Another build than this checkout's. */
  program?: string;
}

/** This process's environment, without whatever would point a child at a real cluster, provider or collector. */
export function cleanEnv(): NodeJS.ProcessEnv {
  const unwanted =
    /^(BATON_|OTEL_|ANTHROPIC_|OPENAI_|OLLAMA_|VITEST|npm_)|_API_KEY$|^(NODE_ENV|FORCE_COLOR|CLAUDE_CONFIG_DIR|CODEX_HOME)$/;
  return Object.fromEntries(Object.entries(process.env).filter(([name]) => !unwanted.test(name)));
}

const apartFromMachine = {
  // A local node would otherwise hold up the sleep of the computer that runs the tests.
  DBUS_SYSTEM_BUS_ADDRESS: "unix:path=/nonexistent",
  // Reading a machine's extra certificates can take longer than the rest of Node's start.
  NODE_EXTRA_CA_CERTS: undefined,
};

/** Starts the built `baton` command. Its stdin stays open. */
export function spawnBaton(
  args: string[],
  { home, cwd, env, name, under = [], program = batonPath }: BatonOptions,
): Running {
  const [command, ...rest] = [...under, process.execPath, program, ...args] as [string, ...string[]];
  return new Running(name ?? `baton ${args.join(" ").slice(0, 80)}`, command, rest, {
    cwd,
    env: { ...cleanEnv(), HOME: emptyHome, ...apartFromMachine, BATON_HOME: home, ...env },
  });
}

/** Runs the built `baton` command to its end. */
export async function runBaton(args: string[], options: BatonOptions & { input?: string | Buffer }): Promise<Result> {
  const running = spawnBaton(args, options);
  running.child.stdin.end(options.input);
  return running.result.finally(() => running.dispose());
}
