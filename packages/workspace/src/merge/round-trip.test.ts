import * as fs from "node:fs";
import { dirname, join } from "node:path";
import fc from "fast-check";
import { expect, onTestFinished, test, vi } from "vitest";
import { contents, directory, git, lines, type Session, travel } from "../../test/support.ts";
import { Git } from "../git/run.ts";
import { Destination } from "./destination.ts";

// Each write adds a line that no other write does, so the test can ask where every one of them ended up.

const path = fc.constantFrom("a", "b.log", "data/a", "data/b", "data/deep/é", "lib/a");
const place = fc.oneof(path, fc.constantFrom("data", "lib", "data/deep"));
const gitCommand = fc.constantFrom(
  ["add", "--all", "."],
  ["commit", "--all", "-m", "work"],
  ["commit", "-m", "staged"],
  ["commit", "--amend", "-m", "amended"],
  ["stash"],
  ["stash", "-u"],
  ["stash", "pop"],
  ["tag", "v1"],
  ["branch", "baton"],
  ["switch", "-c", "side"],
  ["switch", "main"],
  ["reset"],
  ["gc", "-q"],
);
const step = fc.oneof(
  { weight: 6, arbitrary: fc.record({ write: path, line: fc.integer({ min: 0, max: 9 }) }) },
  { weight: 6, arbitrary: fc.record({ git: gitCommand }) },
  { weight: 1, arbitrary: fc.record({ remove: place }) },
  { weight: 1, arbitrary: fc.record({ rename: place, to: fc.constantFrom("moved", "moved.log", "lib", "data/a") }) },
  {
    weight: 1,
    arbitrary: fc.record({ ignore: fc.constantFrom("*", "*.log", "data/"), in: fc.constantFrom(".", "data") }),
  },
);
const steps = fc.array(step, { maxLength: 9, size: "max" });
type Step = typeof step extends fc.Arbitrary<infer T> ? T : never;

let writes = 0;

function perform(root: string, list: Step[]) {
  for (const item of list) {
    try {
      if ("git" in item) git(root, ...item.git);
      else if ("remove" in item) fs.rmSync(join(root, item.remove), { recursive: true });
      else if ("rename" in item) fs.renameSync(join(root, item.rename), join(root, item.to));
      else if ("ignore" in item) fs.writeFileSync(join(root, item.in, ".gitignore"), item.ignore);
      else {
        const file = join(root, item.write);
        fs.mkdirSync(dirname(file), { recursive: true });
        const text = (fs.existsSync(file) ? fs.readFileSync(file, "utf8") : lines()).split("\n");
        fs.writeFileSync(file, text.toSpliced(item.line, 0, `work-${writes++}-`).join("\n"));
      }
    } catch {
      // A step that doesn't apply, such as a commit with nothing staged, is one that a person would drop too.
    }
    // Git removes a directory that it empties, and this one is the workspace.
    fs.mkdirSync(root, { recursive: true });
  }
}

const marksIn = (text: string) => new Set(text.match(/work-\d+-/g));

/** The marks in what a user can reach with git: branches, tags, stashes and the index. */
function marksInRepository(root: string) {
  if (!fs.existsSync(join(root, ".git"))) return new Set<string>();
  const stashes = git(root, "stash", "list", "--format=%H").split("\n").filter(Boolean);
  const history = git(root, "log", "--all", ...stashes, "-m", "--patch", "--root", "--format=");
  return marksIn(history + git(root, "diff", "--cached"));
}

/** An ignored file that never followed stays on its node. One with a mark that `followed` counts, whatever its name. */
function marksAway(session: Session, away: string, followed = new Set<string>()) {
  const files = Object.entries(contents(away));
  const held = files.filter(([name]) => session.current.has(name));
  const kept = [...marksIn(files.join())].filter((mark) => followed.has(mark));
  return new Set([...marksIn(held.join()), ...kept, ...marksInRepository(away)]);
}

const marksAtHome = (top: string) => new Set([...marksIn(JSON.stringify(contents(top))), ...marksInRepository(top)]);

/** Makes the pull fail at one of its writes or git commands, and at every later one. */
function interruptAfter(count: number) {
  let left = count;
  const { replace } = Destination.prototype;
  const { run } = Git.prototype;
  const spies = [
    vi.spyOn(Destination.prototype, "replace").mockImplementation(function (this: Destination, ...args) {
      left -= 5;
      return left < 0 ? Promise.reject(new Error("interrupted")) : replace.apply(this, args);
    }),
    vi.spyOn(Git.prototype, "run").mockImplementation(function (this: Git, ...args) {
      return left-- < 0 ? Promise.reject(new Error("interrupted")) : run.apply(this, args);
    }),
  ];
  onTestFinished(() => void vi.restoreAllMocks());
  return () => {
    for (const spy of spies) spy.mockRestore();
  };
}

const trip = fc.record({ agent: steps, user: steps, interruption: fc.option(fc.nat(70), { freq: 2 }) });

/** The user has an untracked file, and the agent does this. A few random runs seldom meet these. */
const examples = [
  [{ git: ["stash", "-u"] }],
  [{ ignore: "*", in: "data" }],
  [
    { ignore: "*.log", in: "." },
    { rename: "data/b", to: "moved.log" },
  ],
  [{ write: "a", line: 0 }, { git: ["add", "--all", "."] }, { remove: "a" }],
].map((agent) => ["repository", [{ write: "data/b", line: 0 }], [{ agent, user: [], interruption: null }]] as never);

test("whatever either side wrote and didn't delete is in the directory, the repository or a conflict file", async () => {
  const layouts = fc.constantFrom("repository", "repository", "subdirectory", "no repository");
  const property = fc.asyncProperty(
    layouts,
    steps,
    fc.array(trip, { minLength: 1, maxLength: 2 }),
    async (layout, before, trips) => {
      const top = directory({ "app/a": lines(), "app/data/a": lines(), sibling: "1" });
      const root = layout === "subdirectory" ? join(top, "app") : top;
      if (layout !== "no repository")
        for (const args of [["init"], ["add", "."], ["commit", "-m", "first"]]) git(top, ...args);
      perform(root, before);
      const { session, away, tracker } = await travel(root);
      for (const { agent, user, interruption } of trips) {
        const [sharedAway, sharedAtHome] = [marksAway(session, away), marksAtHome(top)];
        for (const item of agent) {
          perform(away, [item]);
          await session.commit(tracker);
        }
        perform(root, user);
        const [theirs, ours] = [marksAway(session, away, sharedAway), marksAtHome(top)];
        const wasDeleted = (mark: string) =>
          (sharedAway.has(mark) && !theirs.has(mark)) || (sharedAtHome.has(mark) && !ours.has(mark));
        const kept = [...ours, ...[...theirs].filter((mark) => !sharedAway.has(mark))].filter(
          (mark) => !wasDeleted(mark),
        );

        if (interruption !== null) {
          const resume = interruptAfter(interruption);
          await session.pullAgain(root).catch((error) => expect(error.message).toContain("interrupted"));
          resume();
        }
        const { conflicts, branches } = await session.pullAgain(root);
        const result = marksAtHome(top);
        expect(kept.filter((mark) => !result.has(mark))).toEqual([]);
        expect(branches.filter(({ outcome }) => outcome === "skipped")).toEqual([]);
        const names = Object.keys(contents(root));
        const named = conflicts.flatMap(({ theirsPath }) => theirsPath ?? []);
        if (trips.length === 1) {
          expect(
            names.filter((name) => /\.baton-/.test(name) && !named.some((other) => name.startsWith(other))),
          ).toEqual([]);
        }
        if (layout !== "no repository") git(top, "fsck", "--strict");
      }
    },
  );
  const seed = Number(process.env.PROPERTY_SEED ?? 1);
  await fc.assert(property, { seed, examples, numRuns: examples.length + Number(process.env.PROPERTY_RUNS ?? 16) });
}, 3_600_000);
