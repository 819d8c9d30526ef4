import { mkdtempSync, readFileSync, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { type Event, Session } from "@baton/protocol";
import { SnapshotFile } from "../../services/executor/src/snapshots/snapshot-file.ts";
import { elapsedMs, type Figure, medianOf } from "./measure.ts";

const writtenBytes = () => Number(/wchar: (\d+)/.exec(readFileSync("/proc/self/io", "utf8"))?.[1]);

/** A save of one round of three records, after a short log and after a long one. */
export async function benchSnapshots(): Promise<Figure[]> {
  const figures: Figure[] = [];
  const dir = mkdtempSync(join(tmpdir(), "baton-bench-"));
  for (const records of [200, 20_000]) {
    const path = join(dir, `${records}.json`);
    const file = new SnapshotFile(path, `${path}.tmp`);
    const add = () =>
      file.add([{ type: "notice", sessionId: "s", seq: file.head + 1, message: "x".repeat(7000) } as Event]);
    const save = () => file.publish(() => Session.create({ id: "s" }));
    const rssBefore = process.memoryUsage.rss();
    const firstMs = await elapsedMs(async () => {
      while (file.head < records) if (add()) await file.flush();
      await save();
      await save();
    });
    const before = writtenBytes();
    const saveMs = await medianOf(20, () => {
      for (let n = 0; n < 3; n++) add();
      return elapsedMs(save);
    });
    const of = `${records} records, ${Math.round(statSync(path).size / 1e6)} MB`;
    figures.push(
      { name: `${of}: the file and its spare, written whole`, value: firstMs, unit: "ms" },
      { name: `${of}: a save`, value: saveMs, unit: "ms" },
      { name: `${of}: written by a save`, value: (writtenBytes() - before) / 20 / 1000, unit: "kB" },
      { name: `${of}: growth of memory`, value: (process.memoryUsage.rss() - rssBefore) / 1e6, unit: "MB" },
    );
  }
  rmSync(dir, { recursive: true });
  return figures;
}
