import { utf8 } from "../objects.ts";
import type { Git } from "../run.ts";

const latin1 = { encoding: "latin1" } as const;
const ownedByWorktree = /^refs\/(bisect|worktree|rewritten)\//;
/** The files format keeps these beside HEAD. The reftable format keeps them in its tables. */
const rootRefs = ["ORIG_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "REBASE_HEAD", "BISECT_HEAD", "AUTO_MERGE"];

/** The text of a `packed-refs` file. */
export function packedRefs(refs: Iterable<readonly [name: string, object: string]>): string {
  return Array.from(refs, ([name, object]) => `${object} ${name}\n`).join("");
}

/** A repository's refs and reflogs as the files that every git reads. A linked worktree has only its own. */
export async function refsAsFiles(git: Git, isLinked: boolean): Promise<Map<string, string>> {
  const files = new Map<string, string>();
  const packed: [string, string][] = [];
  for (const line of await git.lines(["for-each-ref", "--format=%(refname) %(objectname) %(symref)"], latin1)) {
    const [name = "", object = "", target] = line.split(" ");
    if (ownedByWorktree.test(name)) files.set(utf8(name), `${object}\n`);
    else if (target && !isLinked) files.set(utf8(name), `ref: ${target}\n`);
    else packed.push([name, object]);
  }
  if (!isLinked) files.set("packed-refs", packedRefs(packed));

  const names = ["HEAD", ...rootRefs];
  const objects = await git.lines(["cat-file", "--batch-check=%(objectname)"], { input: `${names.join("\n")}\n` });
  for (const [index, object] of objects.entries()) {
    if (!object.includes(" ")) files.set(names[index] as string, `${object}\n`);
  }
  const logged = [...(files.has("HEAD") ? ["HEAD"] : []), ...(isLinked ? [] : packed.map(([name]) => name))];
  const branch = await git.ask(["symbolic-ref", "--quiet", "HEAD"], latin1);
  if (branch) files.set("HEAD", `ref: ${branch}\n`);
  for (const [name, log] of await reflogsOf(git, logged)) files.set(`logs/${utf8(name)}`, log);
  return files;
}

async function reflogsOf(git: Git, refs: readonly string[]): Promise<Map<string, string>> {
  const logs = new Map<string, string>();
  if (refs.length === 0) return logs;
  const args = ["log", "--walk-reflogs", "--stdin", "--date=raw", "--format=%H %gD%gn <%ge>%x09%gs"];
  const newest = new Map<string, string>();
  for (const line of (await git.lines(args, { ...latin1, input: `${refs.join("\n")}\n` })).reverse()) {
    const [, object = "", name = "", time, who, message] = /^(\w+) (\S+)@\{(.+?)\}(.*?)\t(.*)/s.exec(line) ?? [];
    const before = newest.get(name) ?? "0".repeat(object.length);
    if (name) logs.set(name, `${logs.get(name) ?? ""}${before} ${object} ${who} ${time}\t${message}\n`);
    newest.set(name, object);
  }
  return logs;
}
