import { execFile } from "node:child_process";
import { randomBytes } from "node:crypto";
import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { startBaton } from "./baton.ts";
import { waysInto } from "./interfaces/ways.ts";
import { elapsedMs, type Figure, median } from "./measure.ts";
import { type BenchModel, promptFor } from "./model.ts";

const shell = (script: string, ...args: string[]) => promisify(execFile)("sh", ["-c", script, "sh", ...args]);

/** A backup of 1 GB of stored files, by turns with a plain copy of their packs to the same disk. */
export async function benchBackup(model: BenchModel): Promise<Figure[]> {
  const baton = await startBaton(model, { embedded: true, bridged: true });
  const { cluster } = baton;
  const { cli } = waysInto(baton);
  const [project, target] = [cluster.directory(), join(cluster.directory(), "out")];
  const packs = join(cluster.homeOf("coordinator"), "data/packs");
  const ways = {
    "baton backup of 1 GB of files": () => cli(["backup", target]),
    "cp and sync of their packs": () => shell('cp -r "$1" "$2" && sync -f "$2"', packs, target),
  };
  try {
    for (let index = 0; index < 10; index++) writeFileSync(join(project, `${index}.bin`), randomBytes(100_000_000));
    await cli(["run", "--send", project, promptFor("out", { rounds: 0 })]);
    const samples = Object.entries(ways).map(([name, way]) => ({ name, way, times: [] as number[] }));
    for (let repeat = 0; repeat < 5; repeat++) {
      for (const { way, times } of samples) {
        await shell("sync");
        times.push(await elapsedMs(way));
        rmSync(target, { recursive: true });
      }
    }
    return samples.map(({ name, times }) => ({ name, unit: "ms", value: median(times) }));
  } finally {
    await baton.stop();
  }
}
