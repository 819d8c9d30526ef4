import { chmodSync, mkdirSync, renameSync, writeFileSync } from "node:fs";
import type { BlobStore } from "@baton/protocol";
import { downloadText } from "../../content/download.ts";
import { Staging, temporaryName } from "../../content/staging.ts";
import { formatConfig, parseConfig } from "../../git/config.ts";
import type { ReadonlyTree } from "../../tree.ts";
import { filesIn, indexFiles, objectFiles, type StoredRepository } from "./stored.ts";

const historyFiles = /^(packed-refs|shallow|info\/exclude|(refs|reftable|logs\/refs|lfs\/objects)\/.+)$/;
const harmlessSettings =
  /^(core\.repositoryformatversion|extensions\.(objectformat|refstorage|partialclone)|remote\..+\.(url|fetch|promisor|partialclonefilter)|branch\..+\.(remote|merge)|submodule\..+\.(url|active))$/;

/**
 * Creates a repository that the user doesn't have, as a plain `.git` directory. It gets the history and the index, but
 * no hook, and no setting that could run a program.
 */
export async function adopt(
  tree: ReadonlyTree,
  repository: StoredRepository,
  blobs: BlobStore,
  worktree: string,
): Promise<void> {
  const { gitDir, commonDir } = repository;
  const settings = parseConfig(await downloadText(tree.get(`${commonDir}/config`), blobs));
  await Staging.named(`${worktree}/${temporaryName(".git")}`, blobs, async (staging) => {
    await staging.fetch([
      ...[objectFiles, historyFiles].flatMap((pattern) => filesIn(tree, commonDir, pattern)),
      ...[indexFiles, /^(logs\/)?HEAD$/].flatMap((pattern) => filesIn(tree, gitDir, pattern)),
    ]);
    for (const name of ["objects", "refs"]) mkdirSync(staging.at(name), { recursive: true });
    writeFileSync(staging.at("config"), formatConfig(settings.filter(({ name }) => harmlessSettings.test(name))));
    chmodSync(staging.directory, ((tree.get(gitDir)?.mode ?? 0) & 0o755) | 0o700);
    renameSync(staging.directory, `${worktree}/.git`);
  });
}
