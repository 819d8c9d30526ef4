import { execFile } from "node:child_process";
import { mkdtempSync, writeFileSync } from "node:fs";
import { rm } from "node:fs/promises";
import { tmpdir, userInfo } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { giteaPath } from "../programs.ts";
import { freePort } from "./ports.ts";
import { startLocalServer } from "./server.ts";

const user = "team";
const password = "the-test-password";

function settings(directory: string, port: number) {
  return `
RUN_USER = ${userInfo().username}
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
WORK_PATH = ${directory}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = ${port}
ROOT_URL = http://127.0.0.1:${port}/
DISABLE_SSH = true
OFFLINE_MODE = true
LFS_START_SERVER = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[webhook]
ALLOWED_HOST_LIST = loopback
[indexer]
ISSUE_INDEXER_TYPE = db
[cron.update_checker]
ENABLED = false
[log]
logger.router.MODE =
`;
}

export type Gitea = Awaited<ReturnType<typeof startGitea>>;

/** A real Gitea on loopback, with one user. Skip the test where `giteaPath` is undefined. */
export async function startGitea() {
  const directory = mkdtempSync(join(tmpdir(), "baton-gitea-"));
  const port = await freePort();
  const url = `http://127.0.0.1:${port}`;
  const config = ["--config", join(directory, "app.ini")];
  writeFileSync(join(directory, "app.ini"), settings(directory, port));
  const command = giteaPath as string;
  const spawn = { cwd: directory, env: { PATH: process.env.PATH, HOME: directory, USER: userInfo().username } };
  const server = await startLocalServer({
    command,
    spawn,
    name: "gitea",
    args: ["web", ...config],
    ready: "Starting new Web server",
    terminateSignal: "SIGTERM",
  });
  const account = ["--username", user, "--password", password, "--email", "team@example.com"];
  const create = ["admin", "user", "create", ...account, "--must-change-password=false", "--access-token", ...config];
  const { stdout } = await promisify(execFile)(command, create, spawn);
  const token = /\b[0-9a-f]{40}\b/.exec(stdout)?.[0] as string;

  /** Calls `/api/v1${path}` as the user, and fails unless it succeeds. */
  // biome-ignore lint/suspicious/noExplicitAny: each test knows the shape of what it asked for
  async function api(method: string, path: string, body?: object): Promise<any> {
    const headers = { authorization: `token ${token}`, "content-type": "application/json" };
    const response = await fetch(`${url}/api/v1${path}`, { method, headers, body: body && JSON.stringify(body) });
    const text = await response.text();
    if (!response.ok) throw new Error(`${method} ${path}: ${response.status} ${text}`);
    return text && JSON.parse(text);
  }

  return {
    url,
    user,
    token,
    api,
    /** Makes the private repository `team/NAME` with these files on `main`, and returns its URL. */
    async createRepository(name: string, files: Record<string, string>) {
      await api("POST", "/user/repos", { name, private: true, default_branch: "main" });
      const created = Object.entries(files).map(([path, text]) => ({ operation: "create", path, content: btoa(text) }));
      await api("POST", `/repos/${user}/${name}/contents`, { files: created, message: "Begin", new_branch: "main" });
      return `${url}/${user}/${name}.git`;
    },
    async stop() {
      await server.kill();
      await rm(directory, { recursive: true, force: true, maxRetries: 5 });
    },
  };
}
