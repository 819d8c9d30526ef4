// npm run soak -- [--faults 500] [--seed SEED] [--jobs 1] [--without-fencing]
import { spawnSync } from "node:child_process";
import { randomInt } from "node:crypto";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { disposeAll } from "../support/processes.ts";
import type { Outcome } from "./evidence.ts";
import { reportOn } from "./report.ts";
import { runFaults } from "./run.ts";
import { buildWithoutFencing } from "./without-fencing.ts";

/** Each run has a new cluster and is checked by itself, so a breach can be replayed without the runs before it. */
const maxFaultsPerRun = 100;

const { values } = parseArgs({
  options: {
    faults: { type: "string", default: "500" },
    seed: { type: "string", default: String(randomInt(1, 1e9)) },
    jobs: { type: "string", default: "1" },
    "without-fencing": { type: "boolean" },
  },
});
const [faults, firstSeed, jobs] = [Number(values.faults), Number(values.seed), Number(values.jobs)];

function soakWithoutFencing() {
  const copy = mkdtempSync(join(tmpdir(), "baton-unfenced-"));
  try {
    buildWithoutFencing(copy);
    console.log("This build has no epoch check, so the run should fail.");
    const args = [...process.execArgv, "test/faults/soak.ts", "--faults", values.faults, "--seed", values.seed];
    return spawnSync(process.execPath, args, { cwd: copy, stdio: "inherit" }).status ?? 1;
  } finally {
    rmSync(copy, { recursive: true });
  }
}

async function soak() {
  const outcomes: Outcome[] = [];
  const runs = Math.ceil(faults / maxFaultsPerRun / jobs) * jobs;
  const count = Math.ceil(faults / runs);
  const seeds = Array.from({ length: runs }, (_, n) => firstSeed + n);
  const work = async () => {
    for (let seed = seeds.shift(); seed !== undefined; seed = seeds.shift()) {
      console.log(
        `Run ${seed - firstSeed + 1} of ${runs}. To replay it: npm run soak -- --seed ${seed} --faults ${count}`,
      );
      const outcome = await runFaults(String(seed), count);
      outcomes.push(outcome);
      if (reportOn([outcome]).breaches.length === 0) continue;
      const file = join(tmpdir(), `baton-soak-${seed}.json`);
      writeFileSync(file, JSON.stringify(outcome));
      console.log(`Seed ${seed} failed. Its evidence is in ${file}`);
    }
  };
  const ends = await Promise.allSettled(Array.from({ length: jobs }, work));
  const errors = ends.flatMap((end) => (end.status === "rejected" ? [end.reason] : []));
  for (const error of errors) console.log("A run could not be finished:", error);
  const { counts, breaches } = reportOn(outcomes);
  console.log(counts);
  for (const breach of breaches.slice(0, 30)) console.log(breach.slice(0, 2500));
  console.log(`${breaches.length} breaches in ${counts.faults.all} faults.`);
  return breaches.length + errors.length > 0 ? 1 : 0;
}

for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => disposeAll().then(() => process.exit(130)));

if ([faults, firstSeed, jobs].every((number) => Number.isInteger(number) && number > 0)) {
  process.exitCode = values["without-fencing"] ? soakWithoutFencing() : await soak();
} else {
  console.error("--faults, --seed and --jobs take whole numbers from 1.");
  process.exitCode = 2;
}
