import { execFileSync, spawnSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import which from "which";
import { type Cluster, startCluster } from "../support/cluster.ts";
import { eventually } from "../support/eventually.ts";
import { steps } from "../support/model/model.ts";
import { bash, gate, runTurn } from "../support/sessions.ts";
import type { Effort } from "./compare.ts";
import { git, makeLargeFile, makeManyFiles, makeRepository } from "./file-trees.ts";
import { elapsedMs, type Figure, median, timed } from "./measure.ts";

type Report = (name: string, value: number, unit: string) => void;

/** Each stores `source` and delivers it to a new directory, all inside the empty directory `work`. */
const peers = {
  git(source: string, work: string) {
    git(work, "init", "--bare", "-b", "main", "stored");
    return () => {
      git(source, "push", join(work, "stored"), "main");
      // With a plain path, git would link to the stored objects and copy none.
      git(work, "clone", `file://${join(work, "stored")}`, "copy");
    };
  },
  restic(source: string, work: string) {
    const env = { ...process.env, RESTIC_PASSWORD: "bench", RESTIC_REPOSITORY: join(work, "stored") };
    const restic = (...args: string[]) => execFileSync("restic", ["--no-cache", "-q", ...args], { cwd: source, env });
    restic("init");
    return () => {
      restic("backup", ".");
      restic("restore", "latest", "--target", join(work, "copy"));
    };
  },
  rsync: (source: string, work: string) => () => execFileSync("rsync", ["-a", `${source}/`, join(work, "copy")]),
};
type Peer = keyof typeof peers;

/** So that no run pays for the writes of the one before. */
const flush = () => execFileSync("sync");

async function timePeer(cluster: Cluster, peer: Peer, source: string) {
  const work = cluster.directory();
  const run = peers[peer](source, work);
  flush();
  const ms = await elapsedMs(async () => run());
  fs.rmSync(work, { recursive: true });
  return ms;
}

function peakMbOf(pid: number) {
  try {
    return Number(/VmHWM:\s+(\d+)/.exec(fs.readFileSync(`/proc/${pid}/status`, "utf8"))?.[1] ?? 0) / 1024;
  } catch {
    return 0;
  }
}

const sendFlags = (source: string) => ["run", "--send", source, "--prefer-node", "a", "--permissions", "full", "go"];

/** The whole of `baton run --send`, with one command. */
async function send(cluster: Cluster, source: string) {
  cluster.model.script = steps({ calls: [bash("ls")] }, "Done.");
  const servers = { coordinator: cluster.process("coordinator").pid, node: cluster.process("a").pid };
  for (const pid of Object.values(servers)) fs.writeFileSync(`/proc/${pid}/clear_refs`, "5");
  flush();
  let clientMb = 0;
  const { wallMs, cpuMs } = await timed(servers, async () => {
    const client = cluster.spawn(sendFlags(source));
    const sampler = setInterval(() => {
      clientMb = Math.max(clientMb, peakMbOf(client.pid));
    }, 50);
    const { code } = await client.result.finally(() => clearInterval(sampler));
    if (code !== 0) throw new Error(`baton run failed: ${client.output}`);
  });
  const peakMb = { command: clientMb, coordinator: peakMbOf(servers.coordinator), node: peakMbOf(servers.node) };
  const [session] = (await cluster.client.api.sessions.list({})).sessions;
  return { id: session?.id as string, wallMs, cpuMs, peakMb };
}

const storedBytes = async (cluster: Cluster) => (await cluster.client.api.cluster.status({})).storage?.bytes ?? 0;

/** Leaves the store, the node's cache and its workspaces empty. */
async function deleteAll(cluster: Cluster) {
  const { client } = cluster;
  for (const { id } of (await client.api.sessions.list({})).sessions)
    await client.api.sessions.delete({ sessionId: id });
  const isEmpty = (name: string) => fs.readdirSync(join(cluster.homeOf("a"), name)).length === 0;
  const isDone = async () => (await client.api.cluster.status({})).storage?.packs === 0;
  while (!(isEmpty("workspaces") && isEmpty("cache/packs") && (await isDone()))) await sleep(200);
}

/** Baton and each peer take turns. */
async function compareSends(cluster: Cluster, report: Report, source: string, names: Peer[], repeats: number) {
  const samples: Record<string, number[]> = {};
  const add = (name: string, value: number) => {
    samples[name] = [...(samples[name] ?? []), value];
  };
  let id = "";
  for (let repeat = 0; repeat < repeats; repeat++) {
    if (repeat > 0) await deleteAll(cluster);
    for (const peer of names) add(peer, await timePeer(cluster, peer, source));
    const first = await send(cluster, source);
    const stored = await storedBytes(cluster);
    const second = await send(cluster, source);
    add("first", first.wallMs);
    add("second", second.wallMs);
    add("stored", stored);
    add("again", (await storedBytes(cluster)) - stored);
    for (const [name, ms] of Object.entries(first.cpuMs)) add(`cpu ${name}`, ms);
    for (const [name, mb] of Object.entries(first.peakMb))
      add(`peak ${name}`, Math.max(mb, second.peakMb[name as "node"]));
    id = second.id;
  }
  const of = (name: string) => median(samples[name] ?? []);
  const peerMs = Math.min(...names.filter((name) => name !== "rsync").map(of));
  for (const name of names) report(name, of(name), "ms");
  for (const name of ["first", "second"]) {
    report(`Baton, ${name} session`, of(name), "ms");
    report(`Baton, ${name} session, against the faster of ${names.slice(0, -1).join(" and ")}`, peerMs / of(name), "×");
  }
  report("stored for the first session", of("stored") / 1e6, "MB");
  report("stored for the second", of("again") / 1e3, "kB");
  for (const name of ["coordinator", "node"]) report(`CPU of the ${name}, first session`, of(`cpu ${name}`), "ms");
  for (const name of ["command", "coordinator", "node"]) {
    report(`peak memory of the ${name}`, Math.max(...(samples[`peak ${name}`] ?? [])), "MB");
  }
  return id;
}

async function compareRounds(cluster: Cluster, report: Report, source: string, id: string, file: string) {
  const times: number[] = [];
  cluster.model.script = ({ round }) => {
    times.push(performance.now());
    return round < 30 ? { calls: [bash(`echo ${round} >> '${file}'`)] } : "Done.";
  };
  await runTurn(cluster.client, "again", { resumeSessionId: id, settings: { maxRounds: 100 } });
  const roundMs = median(times.slice(1).map((atMs, at) => atMs - (times[at] as number)));
  const status = () => elapsedMs(async () => spawnSync("git", ["status", "--porcelain"], { cwd: source }));
  const statuses: number[] = [];
  while (statuses.length < 11) statuses.push(await status());
  report("git status", median(statuses), "ms");
  report("a round with a command that changes one file", roundMs, "ms");
  report("the round, against git status", median(statuses) / roundMs, "×");
}

/** Kills the holder while the model thinks, and times the next request. `before` readies the node that takes over. */
async function failOver(cluster: Cluster, id: string, holder: string, before: () => Promise<unknown>) {
  const [thinking, resumed] = [gate(), gate()];
  let isKilled = false;
  cluster.model.script = async ({ round }) => {
    if (round === 0) return { calls: [bash("date > moved")] };
    (isKilled ? resumed : thinking).open();
    return resumed.opened.then(() => "Done.");
  };
  const turn = runTurn(cluster.client, "once more", { resumeSessionId: id });
  await thinking.opened;
  await before();
  flush();
  isKilled = true;
  process.kill(cluster.process(holder).pid, "SIGKILL");
  const ms = await elapsedMs(() => resumed.opened);
  await turn;
  return ms;
}

async function repository(cluster: Cluster, report: Report, { repeats }: Effort) {
  const source = cluster.directory();
  const { files, bytes, sample } = makeRepository(source);
  report(`in ${files} files, and .git besides`, bytes / 1e6, "MB");
  const id = await compareSends(cluster, report, source, ["git", "restic", "rsync"], repeats);
  await compareRounds(cluster, report, source, id, sample);

  await cluster.join("b");
  const fetched = async () => {
    await eventually(() => fs.existsSync(join(cluster.homeOf("b"), "workspaces", id, "moved")));
    await sleep(5000);
  };
  report(
    "node killed, to the next request on a server that never ran the session",
    await failOver(cluster, id, "a", fetched),
    "ms",
  );
  // A person's computer fetches nothing ahead.
  await cluster.join("c", ["--kind", "local"]);
  report("the same on a node that has fetched nothing", await failOver(cluster, id, "b", async () => {}), "ms");
}

async function manyFiles(cluster: Cluster, report: Report) {
  const source = cluster.directory();
  makeManyFiles(source, 200_000);
  const id = await compareSends(cluster, report, source, ["git", "restic", "rsync"], 1);
  await compareRounds(cluster, report, source, id, "package-0/module-0/file-0.ts");
}

async function largeFile(cluster: Cluster, report: Report) {
  const source = cluster.directory();
  makeLargeFile(source, 3);
  await compareSends(cluster, report, source, ["restic", "rsync"], 1);
}

async function insertion(cluster: Cluster, report: Report) {
  const source = cluster.directory();
  makeLargeFile(source, 1);
  const { id } = await send(cluster, source);
  const before = await storedBytes(cluster);
  cluster.model.script = steps({ calls: [bash("sed -i '6250000i a new line' large")] }, "Done.");
  const events = await runTurn(cluster.client, "insert", { resumeSessionId: id });
  const checkpoint = events.findLast((event) => event.type === "checkpoint");
  report("content sent after a line is inserted in the middle", (checkpoint?.sentBytes ?? Number.NaN) / 1e3, "kB");
  report("stored for it, with the file's list of chunks", ((await storedBytes(cluster)) - before) / 1e3, "kB");
  report("its checkpoint", checkpoint?.durationMs ?? Number.NaN, "ms");
}

const cases = { repository, "200,000 files": manyFiles, "a 3 GB file": largeFile, "a 1 GB file": insertion };

/** Under `baton up` with its embedded database, and a joined node. It needs about 20 GB of disk. */
export async function benchFiles(effort: Effort, only = /./): Promise<Figure[]> {
  const lacking = ["restic", "rsync"].filter((program) => !which.sync(program, { nothrow: true }));
  if (lacking.length > 0) throw new Error(`The suite compares Baton with ${lacking.join(" and ")}. Install it first.`);
  const figures: Figure[] = [];
  for (const [title, run] of Object.entries(cases).filter(([title]) => only.test(title))) {
    const cluster = await startCluster({ embedded: true, direct: true, nodes: { a: [] } });
    const report: Report = (name, value, unit) => void figures.push({ name: `${title}: ${name}`, value, unit });
    await run(cluster, report, effort).finally(() => cluster.stop());
  }
  return figures;
}
