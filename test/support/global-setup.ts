import { execSync } from "node:child_process";
import { projectRoot } from "./baton.ts";
import { startPostgres } from "./servers/postgres.ts";

/** Makes sure that tests drive the current code, and starts the Postgres server that they share. */
export default async function setup() {
  execSync("npm run --silent build", { cwd: projectRoot, encoding: "utf8" });
  const server = await startPostgres();
  process.env.TEST_POSTGRES_URL = server.url;
  return () => server.stop();
}
