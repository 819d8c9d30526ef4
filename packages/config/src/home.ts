import { homedir } from "node:os";
import { join, resolve } from "node:path";

export type Env = Readonly<Record<string, string | undefined>>;

/** The absolute path of the directory that holds all of Baton's state. */
export function batonHome(env: Env = process.env): string {
  // systemd units and `.env` files don't expand a tilde.
  return resolve((env.BATON_HOME || "~/.baton").replace(/^~(?=$|[/\\])/, homedir));
}

export function configPath(home: string): string {
  return join(home, "config.yaml");
}
