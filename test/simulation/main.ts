// One simulated run. `simulate.ts` bundles this, and passes it the seed and the count of faults.
import "./short-limits.ts";
import { writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { reportOn } from "../faults/report.ts";
import { simulate } from "./run.ts";

const [seed, faultCount] = process.argv.slice(2).map(Number) as [number, number];
const outcome = await simulate(seed, faultCount);
const { counts, breaches } = reportOn([outcome]);
const { user, system } = process.cpuUsage();
console.log(counts);
for (const breach of breaches.slice(0, 30)) console.log(breach.slice(0, 2500));
if (breaches.length > 0) {
  const file = join(tmpdir(), `baton-simulation-${seed}.json`);
  writeFileSync(file, JSON.stringify(outcome));
  console.log(`The evidence is in ${file}. To replay: npm run simulate -- --seed ${seed} --faults ${faultCount}`);
}
const faults = counts.faults.all;
const times = `${Math.round(outcome.virtualMs / 1000)} s of virtual time and ${Math.round((user + system) / 1e6)} s of CPU`;
console.log(`Seed ${seed}: ${breaches.length} breaches in ${faults} faults, over ${times}.`);
if (process.argv.includes("--json"))
  console.log(JSON.stringify({ seed, faults, breaches: breaches.length, digest: outcome.digest }));
process.exitCode = breaches.length > 0 ? 1 : 0;
// The simulated clients still wait for timers that will never fire.
process.stdout.write("", () => process.exit());
