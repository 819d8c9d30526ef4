import { writeAudit } from "../../services/coordinator/src/store/audit.ts";
import { connect } from "../../services/coordinator/src/store/database/connect.ts";
import { readOwner } from "../../services/coordinator/src/store/sessions.ts";
import { startBaton } from "./baton.ts";
import { type Figure, timed } from "./measure.ts";
import { type BenchModel, standardPlan } from "./model.ts";
import { drive } from "./workloads.ts";

const calls = 3000;

/**
 * The CPU of the two statements that authorisation adds, against a whole turn's. Timing turns with and without them would
 * lose the difference in the noise. Each runs alone here, which costs more than in a coordinator's batches.
 */
export async function benchAuthorisation(model: BenchModel): Promise<Figure[]> {
  const baton = await startBaton(model);
  const { sql } = await connect({ url: baton.cluster.databaseUrl });
  async function cpuMsOf(statement: () => Promise<unknown>) {
    const repeat = async () => {
      for (let n = 0; n < calls; n++) await statement();
    };
    await repeat();
    const before = process.cpuUsage();
    const { totalCpuMs } = await timed({ postgres: baton.cluster.pidOf("postgres") }, repeat);
    const { user, system } = process.cpuUsage(before);
    return (totalCpuMs + (user + system) / 1000) / calls;
  }
  try {
    await drive(baton, 64, 10_000);
    const { rounds, totalCpuMs } = await drive(baton, 64, 5000);
    const turn = totalCpuMs / (rounds / (standardPlan.rounds + 1));
    const { id } = await baton.client.create();
    const check = await cpuMsOf(() => readOwner(sql, { id }));
    const entry = await cpuMsOf(() => writeAudit(sql, { userId: "admin", action: "session.run", target: id }));
    return [
      { name: "a turn", value: turn, unit: "CPU ms" },
      { name: "the check of a call that names a session", value: check, unit: "CPU ms" },
      { name: "an audit entry", value: entry, unit: "CPU ms" },
      { name: "of a turn that is sent and watched", value: (100 * (2 * check + entry)) / turn, unit: "%" },
    ];
  } finally {
    await sql.end();
    await baton.stop();
  }
}
