import { readdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { capture, contents, directory, type Files, lines, Session, write } from "../test/support.ts";
import { rewindDirectory } from "./rewind.ts";
import type { ReadonlyTree } from "./tree.ts";

/** `null` deletes a path. */
type Edits = Record<string, string | null>;
type Happening = { agent: Edits } | { user: Edits };

/** Plays what happened, and gives a function that takes back every turn. */
async function play(start: Files, happenings: Happening[]) {
  const root = directory(start);
  const { session, tracker } = await capture(root);
  const trees: ReadonlyTree[] = [];
  const blobs = new Session();
  const keep = async () => {
    await session.commit(tracker);
    await blobs.put([...session.stored].map(([hash, bytes]) => ({ hash, bytes })));
    return String(trees.push(new Map(session.current)) - 1);
  };
  const edit = (edits: Edits) => {
    for (const [path, content] of Object.entries(edits)) {
      rmSync(join(root, path), { recursive: true, force: true });
      if (content !== null) write(root, { [path]: content });
    }
  };
  const steps: { from: string; to: string }[] = [];
  for (const happening of happenings) {
    if ("user" in happening) edit(happening.user);
    else {
      const to = await keep();
      edit(happening.agent);
      steps.unshift({ from: await keep(), to });
    }
  }
  const readStep = async ({ from, to }: (typeof steps)[0]) =>
    [trees[+from], trees[+to]] as [ReadonlyTree, ReadonlyTree];
  const options = { root, steps, readStep, blobs, sessionId: "s", keepDir: directory() };
  return { root, rewind: () => rewindDirectory(options) };
}

test.each<[string, Files, Happening[], Files, string[]]>([
  [
    "files that were added, changed and deleted",
    { "src/changed": "1", "src/deep/deleted": "1" },
    [{ agent: { "src/changed": "2", "new/dir/added": "2" } }, { agent: { "src/changed": "3", "src/deep": null } }],
    { "src/changed": "1", "src/deep/deleted": "1" },
    [],
  ],
  [
    "a file that became a directory",
    { thing: "file" },
    [{ agent: { thing: null, "thing/inside": "x" } }],
    { thing: "file" },
    [],
  ],
  [
    "the user's edits between turns and afterwards, to other lines and other files",
    { a: lines() },
    [
      { agent: { a: lines({ 0: "agent" }) } },
      { user: { a: lines({ 0: "agent", 3: "mine" }), between: "mine" } },
      { agent: { a: lines({ 0: "agent", 3: "mine", 6: "agent" }) } },
      { user: { a: lines({ 0: "agent", 3: "mine", 6: "agent", 9: "mine" }), after: "mine" } },
    ],
    { a: lines({ 3: "mine", 9: "mine" }), between: "mine", after: "mine" },
    [],
  ],
  [
    "the user's edit between turns to the agent's own line",
    { a: lines() },
    [
      { agent: { a: lines({ 0: "agent" }) } },
      { user: { a: lines({ 0: "mine" }) } },
      { agent: { a: lines({ 0: "mine", 6: "agent" }) } },
    ],
    { a: lines({ 0: "mine" }) },
    ["a"],
  ],
  [
    "a file of the agent's that the user went on with",
    {},
    [
      { agent: { "dir/a": "agent", "dir/b": "agent" } },
      { user: { "dir/a": "mine" } },
      { agent: { "dir/a": "agent 2" } },
    ],
    { "dir/a": "mine" },
    ["dir/a"],
  ],
  [
    "a file that the user put in the agent's directory",
    {},
    [{ agent: { "dir/a": "agent" } }, { user: { "dir/mine": "mine" } }],
    { "dir/mine": "mine" },
    [],
  ],
])("%s", async (_, start, happenings, expected, conflicts) => {
  const { root, rewind } = await play(start, happenings);
  // A rewind that lost its node is run again.
  for (let attempt = 0; attempt < 2; attempt++) {
    expect((await rewind()).conflicts.map(({ path }) => path)).toEqual(conflicts);
    expect(contents(root)).toEqual(expected);
  }
});

test("each version that is replaced or deleted is kept", async () => {
  const { rewind } = await play({ a: "first" }, [{ agent: { a: "second", b: "added" } }]);
  const { keptIn = "" } = await rewind();
  expect(readdirSync(keptIn).map((name) => readFileSync(join(keptIn, name), "utf8"))).toEqual(["second", "added"]);
});
