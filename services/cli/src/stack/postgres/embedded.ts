import { existsSync, mkdtempSync, rmSync } from "node:fs";
import { join } from "node:path";
import type { Logger } from "pino";
import { distPath, privateDirectory } from "../paths.ts";
import { supervise } from "../supervise.ts";

export interface EmbeddedPostgres {
  directory: string;
  socketPath: string;
  stop(): Promise<void>;
}

/** macOS allows 103 bytes and Linux 107, and a longer path is cut without an error. */
const maxSocketPathBytes = 103;

/** The database has no passwords. What guards it is that only its owner may enter the socket's directory. */
export async function startEmbeddedPostgres(home: string, log: Logger): Promise<EmbeddedPostgres> {
  const directory = join(privateDirectory(home, "data"), "postgres");
  const inHome = join(privateDirectory(home, "run"), "postgres.sock");
  const spare = Buffer.byteLength(inHome) > maxSocketPathBytes ? mkdtempSync("/tmp/baton-") : undefined;
  if (spare) process.once("exit", () => rmSync(spare, { recursive: true, force: true }));
  const socketPath = spare ? join(spare, "postgres.sock") : inHome;

  if (!existsSync(directory)) log.info(`creating the database in ${directory}; this takes a few seconds, once`);
  const command = [process.execPath, distPath("postgres.js"), directory, socketPath];
  const { stop } = await supervise({ part: "postgres", command, ready: /^ready$/, stopMs: 10_000 }, log);
  return { directory, socketPath, stop };
}
