import { join } from "node:path";
import { put } from "./state-dir.ts";

const secretField = /token|key|secret|^access$|^refresh$/i;
const shortestSecret = 8;

/** The secrets in a parsed login file. */
export function secretsIn(value: unknown, field = ""): string[] {
  if (typeof value === "string") return secretField.test(field) && value.length >= shortestSecret ? [value] : [];
  return Object.entries(value ?? {}).flatMap(([name, inner]) => secretsIn(inner, name));
}

/** Those of these variables that are set. */
export function pick(env: NodeJS.ProcessEnv, names: readonly string[]): Record<string, string> {
  return Object.fromEntries(names.flatMap((name) => (env[name] ? [[name, env[name]]] : [])));
}

/**
 * Writes a script for the agent's shell to read before each command, and returns its path. A command such as `env`
 * would otherwise print the agent's key into its conversation, which is carried.
 */
export function hideFromCommands(stateDir: string, names: readonly string[]): Promise<string> {
  return put(
    join(stateDir, "hide-keys.sh"),
    `unset BASH_ENV ${names.filter((name) => /^\w+$/.test(name)).join(" ")}\n`,
  );
}
