import { BatonError } from "@baton/protocol";
import { type Command, Option } from "commander";
import { candidatesAfter, completionScripts } from "../completion.ts";

/** The commands that get a machine ready. */
export function registerSetup(program: Command): void {
  program
    .command("doctor")
    .description("check what a node needs on this machine, and say what to do about it")
    .option("--json", "print JSON")
    .action(async (flags) => (await import("../doctor/doctor.ts")).doctor(flags));

  const shells = Object.keys(completionScripts).join(", ");
  program
    .command("completion")
    .description('print the script that completes commands and flags. In ~/.bashrc: eval "$(baton completion bash)"')
    .argument("<shell...>", shells)
    .usage("<shell>")
    .addOption(new Option("--after").hideHelp())
    .action((words: string[], { after }) => {
      if (after) return console.log(candidatesAfter(program, words).join("\n"));
      const [, script] = Object.entries(completionScripts).find(([shell]) => shell === words[0]) ?? [];
      if (!script) throw new BatonError("invalid", `Name one of these shells: ${shells}.`);
      console.log(script);
    });
}
