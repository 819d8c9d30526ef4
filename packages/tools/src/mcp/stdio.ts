import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { once } from "node:events";
import { homedir } from "node:os";
import type { McpServer } from "@baton/config";
import { limits } from "@baton/protocol";
import { getDefaultEnvironment } from "@modelcontextprotocol/sdk/client/stdio.js";
import { ReadBuffer, serializeMessage } from "@modelcontextprotocol/sdk/shared/stdio.js";
import type { Transport } from "@modelcontextprotocol/sdk/shared/transport.js";
import type { JSONRPCMessage } from "@modelcontextprotocol/sdk/types.js";
import type { ProcessHooks } from "../commands/command.ts";
import { ProcessGroup } from "../commands/process-group.ts";
import { firstOf } from "../commands/wait.ts";

type Program = Extract<McpServer, { command: string }>;

/** Enough of a server's stderr to say why it didn't start. */
const keptStderrChars = 500;

/**
 * Runs a server in a process group of its own, so that the guardian can end it as it does a command. The SDK's transport
 * has no option for that, and signals only the first process, which is often just `npx` or a shell.
 */
export class StdioTransport implements Transport {
  onclose?: () => void;
  onerror?: (error: Error) => void;
  onmessage?: (message: JSONRPCMessage) => void;
  stderr = "";
  readonly #program: Program;
  readonly #hooks: ProcessHooks;
  readonly #received = new ReadBuffer();
  #running?: { child: ChildProcessWithoutNullStreams; group: ProcessGroup; ended: Promise<void> };

  constructor(program: Program, hooks: ProcessHooks) {
    this.#program = program;
    this.#hooks = hooks;
  }

  async start(): Promise<void> {
    const { command, args, env } = this.#program;
    // The defaults are HOME, PATH and a few like them, so a server gets no secret but those in its own `env`.
    const child = spawn(command, args, { cwd: homedir(), env: { ...getDefaultEnvironment(), ...env }, detached: true });
    const { pid } = child;
    if (pid === undefined) throw (await once(child, "error"))[0];
    this.#hooks.onProcessStart?.(pid);
    const group = new ProcessGroup(pid);
    const ended = once(child, "exit").then(() => {
      group.signal("SIGKILL");
      this.#hooks.onProcessEnd?.(pid);
    });
    this.#running = { child, group, ended };
    child.on("close", () => this.onclose?.());
    child.stdin.on("error", (error) => this.onerror?.(error));
    child.stdout.on("data", (chunk) => this.#read(chunk));
    child.stderr.setEncoding("utf8").on("data", (text) => {
      this.stderr = (this.stderr + text).slice(-keptStderrChars);
    });
  }

  /** A write that fails is not reported here: the server has ended, and that fails every open request. */
  send(message: JSONRPCMessage): Promise<void> {
    return new Promise((resolve) => this.#running?.child.stdin.write(serializeMessage(message), () => resolve()));
  }

  /** In the order that MCP asks for: the end of its input, SIGTERM, SIGKILL. */
  async close(): Promise<void> {
    if (!this.#running) return;
    const { child, group, ended } = this.#running;
    child.stdin.end();
    for (const signal of ["SIGTERM", "SIGKILL"] as const) {
      if ((await firstOf(ended, limits.killGraceMs)) === "done") return;
      group.signal(signal);
    }
  }

  #read(chunk: Buffer): void {
    try {
      this.#received.append(chunk);
    } catch {
      // The message is too long, and the call that waits for it would otherwise wait out its timeout.
      void this.close();
    }
    for (;;) {
      try {
        const message = this.#received.readMessage();
        if (!message) return;
        this.onmessage?.(message);
      } catch (error) {
        // Some servers log to stdout. Such a line is skipped.
        this.onerror?.(error as Error);
      }
    }
  }
}
