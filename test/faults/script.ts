import type { Script } from "../support/model/model.ts";
import { bash, read, write } from "../support/sessions.ts";
import { sumBulk } from "./bulk.ts";
import { Dice } from "./dice.ts";
import { nodes } from "./plan.ts";

/** The check of the sessions that have one. It fails one time in three. */
export const checkCommand = "test $((RANDOM % 3)) != 0";

/**
 * A model that makes random calls. Each call with side effects has a token that no other reply repeats, and leaves the
 * file `made/TOKEN`. A command also writes its token to `marksPath`, outside every workspace, and lists `made`.
 */
export function randomModel(seed: string, marksPath: string): Script {
  let tokens = 0;
  return ({ prompt, round, tools }) => {
    if (tools.length === 0) return "A summary.";
    const dice = new Dice(`${seed} ${prompt} ${round}`);
    const isSubagent = !tools.includes("spawn_subagent");
    if (round >= new Dice(`${seed} ${prompt}`).between(1, isSubagent ? 2 : 3))
      return { text: "All done.", chunkMs: 10 };
    const call = () => {
      const token = `t${++tokens}`;
      switch (dice.weighted({ command: 10, write: 3, read: 1, env: 1, subagent: isSubagent ? 0 : 2 })) {
        case "command":
          return bash(
            `echo ${token} >> ${marksPath}; mkdir -p made; touch made/${token}; echo ${token} >> notes; ls made; ` +
              `${sumBulk}; sleep ${dice.pick([0, 0, 0.1, 0.3, 0.6, 1.5])}; echo finished`,
          );
        case "write":
          return write(`made/${token}`, token);
        case "read":
          return read("notes");
        case "env":
          return bash("env");
        case "subagent": {
          const node = dice.oneIn(3) ? dice.pick(nodes) : "";
          return { name: "spawn_subagent", input: { prompt: `part ${dice.between(0, 1e6)} of ${prompt}`, node } };
        }
      }
    };
    return {
      text: "Working on it.",
      chunkMs: dice.pick([0, 20]),
      calls: Array.from({ length: dice.between(1, 3) }, call),
    };
  };
}
