import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { projectRoot } from "../baton.ts";
import { freePort } from "./ports.ts";
import { startLocalServer } from "./server.ts";

/** nginx with the shipped config, on loopback, in front of a coordinator's port. Its files go in `dir`. */
export async function startNginx(dir: string, coordinatorPort: number, pem: { cert: string; key: string }) {
  const port = await freePort();
  const site = readFileSync(join(projectRoot, "deploy/nginx.conf"), "utf8")
    .replace(":7420", `:${coordinatorPort}`)
    .replace("listen 443", `listen 127.0.0.1:${port}`)
    .replace(/\S+fullchain\.pem/, pem.cert)
    .replace(/\/etc\S+key\.pem/, pem.key);
  const paths = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map((kind) => `${kind}_temp_path ${kind};`);
  const main = "daemon off; master_process off; pid nginx.pid; error_log stderr notice; events {}";
  writeFileSync(join(dir, "nginx.conf"), `${main} http { access_log off; ${paths.join("")} ${site} }`);
  const server = await startLocalServer({
    name: "nginx",
    command: "nginx",
    args: ["-p", dir, "-e", "stderr", "-c", "nginx.conf"],
    // It says this once its sockets listen.
    ready: "nginx/",
    terminateSignal: "SIGTERM",
    // Debian puts it where only root's PATH looks.
    spawn: { env: { ...process.env, PATH: `${process.env.PATH}:/usr/sbin` } },
  });
  return { url: `https://localhost:${port}`, stop: server.kill };
}
