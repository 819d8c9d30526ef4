import { spawnSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { marksIn } from "./mark.ts";

export interface ProcessInfo {
  pid: number;
  parent: number;
  group: number;
  /** Only for comparing. It tells a process from a later one with the same pid. */
  startedAt: number;
  marks(): number[];
}

/** The machine's live processes. Zombies are left out: a container's first process may reap them late or never. */
export interface ProcessTable {
  find(pid: number): ProcessInfo | undefined;
  /** Given the pid of a process that started a moment ago, it may leave out older ones. */
  list(since?: number): ProcessInfo[];
}

/** Empty for a process that has gone, or that belongs to another user. */
function readProc(path: string): string {
  try {
    return readFileSync(`/proc/${path}`, "utf8");
  } catch {
    return "";
  }
}

/** Up to this many, trying each pid is quicker than listing them all. */
const maxTriedPids = 200;

export const procTable: ProcessTable = {
  find(pid): ProcessInfo | undefined {
    const stat = readProc(`${pid}/stat`);
    // The fields of proc_pid_stat(5) from the third on. The name before them may hold spaces.
    const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ", 20);
    // A process whose first thread has exited looks like a zombie while its other threads run.
    if (stat === "" || (fields[0] === "Z" && Number(fields[17]) <= 1)) return undefined;
    const marks = (): number[] => marksIn(readProc(`${pid}/environ`), readProc(`${pid}/limits`));
    return { pid, parent: Number(fields[1]), group: Number(fields[2]), startedAt: Number(fields[19]), marks };
  },

  list(since): ProcessInfo[] {
    const newest = Number(readProc("loadavg").split(" ")[4]);
    // Pids rise until they wrap around. Some containers also report an old number here.
    const first = since !== undefined && newest >= since ? since : 1;
    const pids =
      first > 1 && newest - first < maxTriedPids
        ? Array.from({ length: newest - first + 1 }, (_, at) => first + at).filter((pid) => existsSync(`/proc/${pid}`))
        : readdirSync("/proc").map(Number);
    return pids.flatMap((pid) => (pid >= first && procTable.find(pid)) || []);
  },
};

function ps(selection: string[]): ProcessInfo[] {
  const withEnvironment = process.platform === "darwin" ? "-E" : "e";
  const columns = ["pid", "ppid", "pgid", "state", "lstart", "command"].flatMap((name) => ["-o", `${name}=`]);
  const { stdout } = spawnSync("/bin/ps", [withEnvironment, "-ww", ...columns, ...selection], {
    encoding: "utf8",
    env: { LC_ALL: "C", TZ: "UTC" },
    maxBuffer: Number.POSITIVE_INFINITY,
  });
  const rows = (stdout ?? "").matchAll(/^ *(\d+) +(\d+) +(\d+) +[^Z ]\S* +(\w{3} \w{3} +\d+ [\d:]{8} \d{4})(.*)/gm);
  return Array.from(rows, ([, pid, parent, group, start, command = ""]) => ({
    pid: Number(pid),
    parent: Number(parent),
    group: Number(group),
    startedAt: Date.parse(`${start} UTC`),
    marks: (): number[] => marksIn(command),
  }));
}

/** For macOS, which has no /proc. */
export const psTable: ProcessTable = {
  find: (pid) => ps(["-p", String(pid)])[0],
  list: () => ps(["-A"]),
};

export const processTable = process.platform === "linux" ? procTable : psTable;
