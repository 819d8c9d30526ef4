import { homedir } from "node:os";
import type { StdioMcpServer } from "@baton/config";
import { limits } from "@baton/protocol";
import { type JSONRPCMessage, ReadBuffer, serializeMessage, type Transport } from "@modelcontextprotocol/client";
import { getDefaultEnvironment } from "@modelcontextprotocol/client/stdio";
import { type PipedProcess, type ProcessHooks, startProcess } from "../processes/process-tree.ts";
import { firstOf } from "../processes/wait.ts";

/** Enough of a server's stderr to say why it didn't start. */
const keptStderrChars = 500;

/**
 * Runs a server as a process tree, so that the guardian can end it as it does a command. The SDK's transport
 * has no option for that, and signals only the first process, which is often just `npx` or a shell.
 */
export class StdioTransport implements Transport {
  onclose?: () => void;
  onerror?: (error: Error) => void;
  onmessage?: (message: JSONRPCMessage) => void;
  stderr = "";
  readonly #program: StdioMcpServer;
  readonly #hooks: ProcessHooks;
  readonly #received = new ReadBuffer();
  #running?: PipedProcess;

  constructor(program: StdioMcpServer, hooks: ProcessHooks) {
    this.#program = program;
    this.#hooks = hooks;
  }

  /** The SDK knows a transport for a program by this and `stderr`. */
  get pid(): number | undefined {
    return this.#running?.child.pid;
  }

  async start(): Promise<void> {
    const { command, args, env } = this.#program;
    // The defaults are HOME, PATH and a few like them, so a server gets no secret but those in its own `env`.
    const options = { cwd: homedir(), env: { ...getDefaultEnvironment(), ...env } };
    const tree = await startProcess(command, args, options, this.#hooks);
    void tree.exited.then(() => tree.kill());
    this.#running = tree;
    const { child } = tree;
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
    this.#running.child.stdin.end();
    if ((await firstOf(this.#running.ended, limits.killGraceMs)) === "timeout") await this.#running.end();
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
