import { existsSync } from "node:fs";
import { copyFile, mkdir, readdir, writeFile } from "node:fs/promises";
import { join } from "node:path";

/**
 * After a cluster is restored from a backup, a snapshot may hold turns that the registry lacks, and the next save
 * would replace it. So each is copied, once for each restore, to `<id>.before-restore-<time>.json`.
 */
export async function keepSnapshotsFromBefore(directory: string, restoredAtMs: number): Promise<void> {
  const label = `before-restore-${new Date(restoredAtMs).toISOString().replace(/[-:]|\.\d+/g, "")}`;
  const marker = join(directory, `.${label}`);
  if (restoredAtMs === 0 || existsSync(marker)) return;
  await mkdir(directory, { recursive: true, mode: 0o700 });
  for (const name of await readdir(directory)) {
    const [, id] = /^(\w+)\.json$/.exec(name) ?? [];
    if (id) await copyFile(join(directory, name), join(directory, `${id}.${label}.json`));
  }
  await writeFile(marker, "");
}
