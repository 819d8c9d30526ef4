// npm run soak -- [--faults 500] [--seed SEED] [--without-fencing]
import { spawnSync } from "node:child_process";
import { randomInt } from "node:crypto";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { reportOn } from "./report.ts";
import { type Outcome, runFaults } from "./run.ts";
import { buildWithoutFencing } from "./without-fencing.ts";

/** Each run has a new cluster and is checked by itself, so a breach can be replayed without the runs before it. */
const faultsPerRun = 100;

const { values } = parseArgs({
  options: {
    faults: { type: "string", default: "500" },
    seed: { type: "string", default: String(randomInt(1e9)) },
    "without-fencing": { type: "boolean" },
  },
});
const [faults, firstSeed] = [Number(values.faults), Number(values.seed)];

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
  for (let done = 0, seed = firstSeed; done < faults; seed++) {
    const count = Math.min(faultsPerRun, faults - done);
    console.log(
      `${done} of ${faults} faults. To replay the next run: npm run soak -- --seed ${seed} --faults ${count}`,
    );
    const outcome = await runFaults(String(seed), count);
    outcomes.push(outcome);
    done += outcome.faults.length;
    if (reportOn([outcome]).breaches.length === 0) continue;
    const file = join(tmpdir(), `baton-soak-${seed}.json`);
    writeFileSync(file, JSON.stringify(outcome));
    console.log(`The run failed. Its evidence is in ${file}`);
    break;
  }
  const { counts, breaches } = reportOn(outcomes);
  console.log(counts);
  for (const breach of breaches.slice(0, 30)) console.log(breach.slice(0, 2500));
  console.log(`${breaches.length} breaches in ${counts.faults.all} faults.`);
  return breaches.length > 0 ? 1 : 0;
}

if (Number.isInteger(faults) && faults > 0 && Number.isInteger(firstSeed)) {
  process.exitCode = values["without-fencing"] ? soakWithoutFencing() : await soak();
} else {
  console.error("--faults and --seed take whole numbers.");
  process.exitCode = 2;
}
