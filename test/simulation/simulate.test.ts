import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { safeguards, sourceWithout } from "../faults/safeguards.ts";
import { projectRoot } from "../support/baton.ts";

async function simulate(...flags: string[]) {
  const args = ["--import", "tsx", "test/simulation/simulate.ts", "--json", ...flags];
  const { stdout } = await promisify(execFile)(process.execPath, args, { cwd: projectRoot }).catch((failed) => failed);
  return { output: stdout, ...JSON.parse(stdout.trim().split("\n").at(-1)) };
}

test("the guarantees hold through a short run, and another process repeats it exactly", async () => {
  const flags = ["--seed", "1", "--faults", "300"];
  const first = await simulate(...flags);
  expect(first.breaches, first.output).toBe(0);
  expect(first.faults).toBeGreaterThanOrEqual(300);
  expect(await simulate(...flags)).toMatchObject({ seed: 1, faults: first.faults, digest: first.digest });
}, 240_000);

test.each([[1000, "a fork after a checkpoint that a full disk failed", 3500]])(
  "seed %i: %s",
  async (seed, _, faults) => {
    const { breaches, output } = await simulate("--seed", `${seed}`, "--faults", `${faults}`);
    expect(breaches, output).toBe(0);
  },
  240_000,
);

test.each(Object.keys(safeguards))("the safeguard %s is where --without looks for it", (name) => {
  expect(sourceWithout(name, projectRoot).size).toBeGreaterThan(0);
});
