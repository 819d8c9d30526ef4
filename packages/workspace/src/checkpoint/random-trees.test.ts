import * as fs from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { capture, contents, directory, lines, newPath, noChanges, workedOn } from "../../test/support.ts";
import { stepsTo } from "../tree.ts";

// Few names and few contents, so that the sides often meet at one path.
const path = fc.array(fc.constantFrom("a", "b", "é c"), { minLength: 1, maxLength: 3 }).map((parts) => parts.join("/"));
const content = fc.constantFrom("", "\0binary", lines(), lines({ 1: "x" }), lines({ 1: "y" }), lines({ 8: "z" }));
const edit = fc.oneof(
  { weight: 4, arbitrary: fc.record({ path, content, mode: fc.constantFrom(0o644, 0o755, 0o600) }) },
  fc.record({ path, target: fc.constantFrom("a", "b/a", "..", "/nowhere") }),
  fc.record({ path, directory: fc.constantFrom(0o755, 0o700) }),
  fc.record({ path }),
);
const edits = fc.array(edit, { maxLength: 8 });
type Edit = typeof edit extends fc.Arbitrary<infer T> ? T : never;
const runs = { numRuns: Number(process.env.PROPERTY_RUNS ?? 80) };

function apply(root: string, list: Edit[]) {
  for (const item of list) {
    for (const step of stepsTo(item.path).slice(0, -1)) {
      if (fs.lstatSync(join(root, step), { throwIfNoEntry: false })?.isDirectory()) continue;
      fs.rmSync(join(root, step), { force: true });
      fs.mkdirSync(join(root, step));
    }
    const place = join(root, item.path);
    const inPlace = "content" in item && fs.lstatSync(place, { throwIfNoEntry: false })?.isFile();
    if (!inPlace) fs.rmSync(place, { recursive: true, force: true });
    if ("target" in item) fs.symlinkSync(item.target, place);
    if ("directory" in item) fs.mkdirSync(place, item.directory);
    if ("content" in item) {
      fs.writeFileSync(place, item.content);
      fs.chmodSync(place, item.mode);
    }
  }
  return root;
}

/** Contents with their modes. */
const state = (root: string) =>
  Object.entries(contents(root)).map(([name, text]) => [name, text, fs.lstatSync(join(root, name)).mode]);

test("after any edits, the checkpoints add up to the directory, and restore it over anything", async () => {
  const steps = fc.array(fc.tuple(edits, fc.boolean()), { maxLength: 4 });
  await fc.assert(
    fc.asyncProperty(steps, edits, async (history, clutter) => {
      const root = directory();
      const { session, tracker } = await capture(root);
      for (const [list, reported] of history) {
        // File tools write one path at a time.
        for (const batch of reported ? list.map((item) => [item]) : [list]) {
          apply(root, batch);
          await session.commit(tracker, reported && "content" in batch[0] ? [batch[0].path] : undefined);
        }
        expect(session.current).toEqual((await capture(root)).session.current);
      }
      const away = apply(directory(), clutter);
      const [before, aside] = [contents(away), directory()];
      const restored = await session.restore(away, aside);
      expect(state(away)).toEqual(state(root));
      expect((await session.commit(restored)).changes).toMatchObject(noChanges);
      const saved = fs.readdirSync(aside).map((name) => contents(join(aside, name)))[0] ?? {};
      for (const [name, text] of Object.entries(before)) {
        if (!name.endsWith("/")) expect([contents(away)[name], saved[name]]).toContain(text);
      }
    }),
    runs,
  );
});

test("a merge into an untouched directory, or a new one, gives the agent's tree", async () => {
  await fc.assert(
    fc.asyncProperty(edits, edits, async (start, agent) => {
      const [root, fresh] = [apply(directory(), start), newPath()];
      const { session, away } = await workedOn(root, (away) => apply(away, agent));
      expect((await session.pull(root)).conflicts).toEqual([]);
      await session.pull(fresh, { base: new Map() });
      expect([state(root), state(fresh)]).toEqual([state(away), state(away)]);
    }),
    runs,
  );
});

test("a merge loses no edit of either side, does what its dry run said, and can be repeated", async () => {
  await fc.assert(
    fc.asyncProperty(edits, edits, edits, async (start, agent, user) => {
      const root = apply(directory(), start);
      const base = contents(root);
      const { session, away } = await workedOn(root, (away) => apply(away, agent));
      const ours = contents(apply(root, user));
      const foreseen = await session.pull(root, { dryRun: true });
      expect(contents(root)).toEqual(ours);
      const { keptIn: _, ...report } = await session.pull(root);
      expect(report).toEqual(foreseen);

      const result = contents(root);
      const editsOf = (side: Record<string, string>) =>
        Object.entries(side).filter(([name, text]) => text !== base[name] && !name.endsWith("/"));
      for (const [name, text] of editsOf(ours)) {
        if (!report.merged.includes(name)) expect(result[name]).toBe(text);
      }
      for (const [name, text] of editsOf(contents(away))) {
        const beside = report.conflicts.find((conflict) => conflict.path === name)?.theirsPath;
        if (beside) expect(result[beside]).toBe(text);
      }
      for (const [name, text] of [...editsOf(ours), ...editsOf(contents(away))]) {
        if (report.conflicts.some((conflict) => conflict.path === name)) continue;
        const added = text.split("\n").filter((line) => !base[name]?.split("\n").includes(line));
        expect(result[name].split("\n")).toEqual(expect.arrayContaining(added));
      }
      expect(fs.readdirSync(join(root, ".."))).toHaveLength(1);

      const settled = state(root);
      await session.pull(root);
      expect(state(root)).toEqual(settled);
    }),
    runs,
  );
});
