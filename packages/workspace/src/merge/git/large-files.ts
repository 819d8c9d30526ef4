import { createHash } from "node:crypto";
import { createReadStream, mkdirSync, renameSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { pipeline } from "node:stream/promises";
import { Staging } from "../../content/staging.ts";
import { lstat } from "../../disk/disk.ts";
import { settingOf } from "../../git/config.ts";
import type { Repository } from "../../git/repository.ts";
import type { MergeContext } from "../context.ts";
import { filesIn, type StoredRepository } from "./stored.ts";

/** Copies the Git LFS objects that the agent added, and resolves to their count. It needs no `git-lfs`. */
export async function bringLargeFiles(
  { commonDir }: StoredRepository,
  local: Repository,
  { base, theirs, blobs }: Pick<MergeContext, "base" | "theirs" | "blobs">,
  dryRun: boolean,
): Promise<number> {
  const storage = resolve(local.commonDir, settingOf(local.config, "lfs.storage") ?? "lfs");
  const files = filesIn(theirs, `${commonDir}/lfs`, /^objects\/([0-9a-f]{2})\/([0-9a-f]{2})\/\1\2[0-9a-f]{60}$/).filter(
    ({ path }) => !base.has(`${commonDir}/lfs/${path}`) && !lstat(join(storage, path)),
  );
  if (files.length === 0 || dryRun) return files.length;
  return Staging.with(join(storage, "tmp"), blobs, async (staging) => {
    await staging.fetch(files);
    let count = 0;
    for (const { path } of files) {
      const digest = createHash("sha256");
      await pipeline(createReadStream(staging.at(path)), digest);
      // Git LFS trusts an object by its name, so one that has other content would pass for the real one.
      if (digest.digest("hex") !== basename(path)) continue;
      mkdirSync(dirname(join(storage, path)), { recursive: true });
      renameSync(staging.at(path), join(storage, path));
      count++;
    }
    return count;
  });
}
