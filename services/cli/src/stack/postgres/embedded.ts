import { existsSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { plannerSettings } from "@baton/coordinator/planner";
import type { Logger } from "pino";
import { distPath, privateDirectory } from "../paths.ts";
import { supervise } from "../supervise.ts";
import { Reserve } from "./reserve.ts";

export interface EmbeddedPostgres {
  directory: string;
  socketPath: string;
  disk: Reserve;
  stop(): Promise<void>;
}

/** With V8's own budget, optimising code that runs only at the start would take half of the start's time. */
const nodeFlags = ["--wasm-tiering-budget=100000000"];
/** glibc would raise these limits once V8 has compiled Postgres, and keep 50 MB that the compiler has freed. */
const mallocLimits = { MALLOC_TRIM_THRESHOLD_: "1048576", MALLOC_MMAP_THRESHOLD_: "1048576" };

/** macOS allows 103 bytes and Linux 107, and a longer path is cut without an error. */
const fits = (socketPath: string): boolean => Buffer.byteLength(socketPath) <= 103;

function temporarySocketPath(): string {
  const parent = fits(join(tmpdir(), "baton-XXXXXX/postgres.sock")) ? tmpdir() : "/tmp";
  const directory = mkdtempSync(join(parent, "baton-"));
  process.once("exit", () => rmSync(directory, { recursive: true, force: true }));
  return join(directory, "postgres.sock");
}

/** The database has no password. Only its owner can enter the directory of its socket. */
export async function startEmbeddedPostgres(home: string, log: Logger): Promise<EmbeddedPostgres> {
  const data = privateDirectory(home, "data");
  const directory = join(data, "postgres");
  const inHome = join(privateDirectory(home, "run"), "postgres.sock");
  const socketPath = fits(inHome) ? inHome : temporarySocketPath();

  if (!existsSync(directory)) log.info(`Creating the database in ${directory}; this takes a few seconds, once`);
  // PGlite ignores the settings that a connection asks for.
  const settings = Object.entries(plannerSettings).map((setting) => setting.join("="));
  const command = [process.execPath, ...nodeFlags, distPath("postgres.js"), directory, socketPath, ...settings];
  const env = { ...process.env, ...mallocLimits };
  const { stop } = await supervise({ part: "postgres", command, env, ready: /^ready$/, stopMs: 10_000 }, log);
  return { directory, socketPath, stop, disk: new Reserve(data) };
}
