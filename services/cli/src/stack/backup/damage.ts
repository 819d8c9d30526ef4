import { note } from "../../client/output/output.ts";

/** The rest of the backup is sound, so it is kept, and the command fails only by its exit code. */
export function reportDamage(problem: string): void {
  note(`${problem}. The sessions that need it can't get all their files back.`);
  process.exitCode = 1;
}
