import { exec } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { resolve } from "node:path";
import type { ToolCallUpdate } from "@agentclientprotocol/sdk";

export interface PreparedCall {
  /** What the ACP client is told before the call runs. */
  details: Omit<ToolCallUpdate, "toolCallId">;
  run(onOutput: (text: string) => void): Promise<string>;
}

export type ToolInput = Record<"path" | "old_text" | "new_text" | "command", string>;

export const tools: Record<string, (input: ToolInput) => PreparedCall> = {
  read_file: ({ path }) => ({
    details: { kind: "read", locations: [{ path: resolve(path) }] },
    run: async () => readFileSync(path, "utf8"),
  }),
  edit_file({ path, old_text, new_text }): PreparedCall {
    const oldText = readFileSync(path, "utf8");
    const newText = oldText.replace(old_text, () => new_text);
    return {
      details: { kind: "edit", content: [{ type: "diff", path: resolve(path), oldText, newText }] },
      async run(): Promise<string> {
        writeFileSync(path, newText);
        return "Edited.";
      },
    };
  },
  bash: ({ command }) => ({
    details: { kind: "execute", rawInput: { command } },
    run: (onOutput) =>
      new Promise((done, fail) => {
        exec(command, (error, stdout) => (error ? fail(error) : done(stdout))).stdout?.on("data", onOutput);
      }),
  }),
};
