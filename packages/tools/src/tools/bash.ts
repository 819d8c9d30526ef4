import { limits, type ToolOutcome } from "@baton/protocol";
import { z } from "zod";
import { settleMs } from "../commands/awaited.ts";
import type { Command } from "../commands/command.ts";
import { firstOf } from "../processes/wait.ts";
import { argument, defineTool, type Supervision, success } from "../tool.ts";

export const bash = defineTool({
  name: "bash",
  description:
    "Run a bash command in the workspace root. Each call is a new shell, with no terminal and no input. Set background " +
    "for servers and long jobs. Prefer the file tools for reading, searching and editing.",
  input: {
    command: argument,
    timeout_seconds: z
      .number()
      .positive()
      .max(limits.maxCommandTimeoutSeconds)
      .optional()
      .describe(`Default ${limits.commandTimeoutSeconds}. Does not apply in the background`),
    background: z.boolean().optional().describe("Return at once, with an id for the process tool"),
    wake: z
      .boolean()
      .optional()
      .describe(
        "Run in the background, and be told when it ends. Don't poll: do other work, or answer, and you are woken then. Not for servers",
      ),
  },
  plan({ command: script, timeout_seconds: seconds = limits.commandTimeoutSeconds, wake, ...input }, context) {
    const background = input.background || wake;
    return {
      need: { kind: "command", command: script },
      hasSideEffects: true,
      summary: script,
      async run({ stop, detach, onOutput, supervisor, secrets, traceparent }): Promise<ToolOutcome> {
        const { paths, confine, isSandboxed } = context;
        const commands = context.commands();
        if (commands.isFull) throw new Error("Too many commands are running. Kill some with the process tool.");
        using network = context.supervise(background ? undefined : supervisor);
        const command = await commands.start(script, paths.root, confine, { stop, secrets, traceparent });
        if (!command) return { status: "cancelled", output: "Stopped before it started.", changed: [] };
        if (background) {
          commands.keep(command);
          const started = `Started in the background. ${wake ? "You will be told when it ends. " : ""}${howToFollow(command)}`;
          return { ...success(started), backgroundId: command.id, ...(wake && { wakeOn: command.id }) };
        }
        command.output.watch(onOutput);
        const cause = await waitFor(command, seconds * 1000, network, { stop, detach });
        // What a sandboxed shell leaves behind is ended too, so that git's files are checked before the next call.
        if (cause === "done" && !isSandboxed) await firstOf(command.ended, settleMs);
        else if (cause !== "detach") await command.kill();
        command.output.watch(undefined);

        const report = (status: ToolOutcome["status"], ...notes: string[]): ToolOutcome => ({
          status,
          output: command.output.take([...notes, ...(network?.refusals ?? [])]) || "[No output.]",
        });
        if (cause === "stop") return report("cancelled", "Stopped by the user.");
        if (cause === "timeout") {
          return report("error", `Timed out after ${seconds} s. Raise timeout_seconds, or set background.`);
        }
        if (command.isRunning) commands.keep(command);
        if (cause === "detach" && command.isRunning) {
          const note = `Still running, now in the background. ${howToFollow(command)}`;
          return { ...report("success", note), backgroundId: command.id };
        }
        await command.exited;
        const notes = command.isRunning ? [`It left processes running. ${howToFollow(command)}`] : [];
        if (command.hasFailed && isSandboxed)
          notes.push(
            "It ran in a sandbox: the network only through an HTTP proxy, and writes only in the workspace and /tmp, but not to git's hooks or config.",
          );
        return command.hasFailed ? report("error", `${command.ending}.`, ...notes) : report("success", ...notes);
      },
    };
  },
});

/** The time that a person takes to allow a host doesn't count towards the timeout. */
async function waitFor(
  command: Command,
  timeoutMs: number,
  network: Supervision | undefined,
  signals: Record<"stop" | "detach", AbortSignal>,
): Promise<"done" | "timeout" | "stop" | "detach"> {
  const dueMs = performance.now() + timeoutMs;
  for (let leftMs = timeoutMs; leftMs > 0; leftMs = dueMs + (network?.waitedMs() ?? 0) - performance.now()) {
    const cause = await firstOf(command.exited, Math.max(leftMs, settleMs), signals);
    if (cause !== "timeout") return cause;
  }
  return "timeout";
}

function howToFollow({ id }: Command): string {
  return `Use the process tool with id "${id}" to read its output or kill it.`;
}
