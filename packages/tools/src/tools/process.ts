import { limits, type ToolOutcome } from "@baton/protocol";
import { z } from "zod";
import type { Command } from "../commands/command.ts";
import { firstOf } from "../processes/wait.ts";
import { firstBytes } from "../text.ts";
import { defineTool, success } from "../tool.ts";

export const processTool = defineTool({
  name: "process",
  description: "Get the new output and the state of a background command, or kill it. Without an id, lists them.",
  input: {
    id: z.string().optional(),
    action: z.enum(["output", "kill"]).optional().describe("Default: output"),
    wait_seconds: z
      .number()
      .min(0)
      .max(limits.maxCommandTimeoutSeconds)
      .optional()
      .describe("First wait up to this long for it to end"),
  },
  plan({ id, action = "output", wait_seconds: seconds = 0 }, context) {
    if (action === "kill" && !id) throw new Error("kill needs an id. Call process with no input to list them.");
    return {
      need: { kind: "nothing" },
      // Output can tell the model that files have changed, so even a read must be stored with a checkpoint.
      hasSideEffects: true,
      summary: id ? `${action === "kill" ? "Kill" : "Read"} background command ${id}` : "List background commands",
      async run({ stop, detach }): Promise<ToolOutcome> {
        const known = context.commands().background;
        const list = (): string => [...known.values()].map(describe).join("\n") || "There are no background commands.";
        if (!id) return success(list());
        const command = known.get(id);
        if (!command) throw new Error(`No background command has the id "${id}" on this node.\n${list()}`);
        if (action === "kill") await command.kill();
        else await firstOf(command.ended, seconds * 1000, { stop, detach });
        return {
          ...success(command.output.take([`${stateOf(command)}.`])),
          ...(!command.isRunning && { wakeOff: id }),
        };
      },
    };
  },
});

function stateOf(command: Command): string {
  return command.isRunning ? "Still running" : command.ending;
}

function describe(command: Command): string {
  return `${command.id} (${stateOf(command).toLowerCase()}): ${firstBytes(command.script, limits.shownScriptBytes)}`;
}
