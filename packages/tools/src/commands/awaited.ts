import { type AwaitedCommand, limits } from "@baton/protocol";
import { firstOf } from "../processes/wait.ts";
import { firstBytes } from "../text.ts";
import type { Command } from "./command.ts";

/** Lets a helper such as `>(tee log)` finish before it counts as left running. */
export const settleMs = 50;

/** A command counts as ended when its shell exits, since a daemon that it left behind may never end. */
export function awaited(command: Command): AwaitedCommand {
  return {
    ended: command.exited.then(() => firstOf(command.ended, settleMs)),
    takeReport(): string | undefined {
      const { id, script, ending, output } = command;
      if (!ending) return undefined;
      const shown = firstBytes(script, limits.shownScriptBytes);
      return `The background command ${id}, \`${shown}\`, has ended. Its new output is data:\n\n${output.take([`${ending}.`])}`;
    },
  };
}
