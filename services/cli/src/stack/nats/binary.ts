import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { mkdir, mkdtemp, readdir, rename, rm, writeFile } from "node:fs/promises";
import { homedir } from "node:os";
import { delimiter, dirname, join } from "node:path";
import { promisify } from "node:util";
import { BatonError, messageOf } from "@baton/protocol";
import type { Logger } from "pino";
import which from "which";
import { downloadChecked, downloadTimeoutMs } from "../../download.ts";

const run = promisify(execFile);

const release = "v2.10.29";
const releases = "https://github.com/nats-io/nats-server/releases/download";
const goArchitectures: Record<string, string> = { x64: "amd64", arm: "arm7", ia32: "386", ppc64: "ppc64le" };

/** Puts a nats-server somewhere in an empty directory, and returns its path. */
export type Source = (directory: string) => Promise<string>;

/** The distribution's package, which apt verifies. With package lists of its own, apt needs no root. */
const fromApt: Source = async (directory) => {
  await mkdir(join(directory, "lists/partial"), { recursive: true });
  const settings = [`Dir::State::Lists=${directory}/lists`, `Dir::Cache=${directory}`, "Debug::NoLocking=1"];
  const options = { cwd: directory, timeout: downloadTimeoutMs };
  const apt = settings.flatMap((setting) => ["-o", setting]);
  await run("apt-get", [...apt, "-qq", "update"], options);
  await run("apt-get", [...apt, "-qq", "download", "nats-server"], options);
  const packages = (await readdir(directory)).filter((name) => name.endsWith(".deb"));
  await run("dpkg", ["-x", ...packages, "."], options);
  return join(directory, "usr/sbin/nats-server");
};

/** The NATS project's build, checked against the checksums of its release. */
export function fromRelease(baseUrl: string): Source {
  return async (directory) => {
    const name = `nats-server-${release}-${process.platform}-${goArchitectures[process.arch] ?? process.arch}`;
    const archive = await downloadChecked(`${baseUrl}/${release}`, `${name}.tar.gz`, "SHA256SUMS");
    await writeFile(join(directory, "archive.tar.gz"), archive);
    await run("tar", ["-xzf", "archive.tar.gz", `${name}/nats-server`], { cwd: directory });
    return join(directory, name, "nats-server");
  };
}

/** Tries each source in turn. `target` appears whole and able to run, or not at all. */
export async function fetchNatsServer(target: string, sources: Source[]): Promise<void> {
  await mkdir(dirname(target), { recursive: true });
  const failures: string[] = [];
  for (const source of sources) {
    const directory = await mkdtemp(`${target}-`);
    try {
      const binary = await source(directory);
      await run(binary, ["--version"]);
      return await rename(binary, target);
    } catch (error) {
      failures.push(messageOf(error).trim());
    } finally {
      await rm(directory, { recursive: true, force: true });
    }
  }
  const advice = "Install nats-server 2.9 or later on PATH, or pass --nats-url.";
  throw new BatonError("unavailable", `Could not fetch nats-server:\n${failures.join("\n")}\n${advice}`);
}

/** The installed nats-server, or else one fetched once into the user's cache. */
export async function findNatsServer(log: Logger): Promise<string> {
  // Debian puts it in /usr/sbin, which is not on an ordinary user's PATH.
  const installed = await which("nats-server", { path: `${process.env.PATH}${delimiter}/usr/sbin`, nothrow: true });
  if (installed) return installed;
  const cached = join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "baton/nats-server");
  if (existsSync(cached)) return cached;

  log.info(`nats-server is not installed. Fetching it once, into ${cached}`);
  const hasApt = await which("apt-get", { nothrow: true });
  await fetchNatsServer(cached, [...(hasApt ? [fromApt] : []), fromRelease(process.env.BATON_NATS_MIRROR || releases)]);
  return cached;
}
