import type { Readable, Writable } from "node:stream";
import type { AnyMessage, Stream } from "@agentclientprotocol/sdk/unstable";
import { limits } from "@baton/protocol";

export interface MessageHooks {
  /** Sees each line before it is parsed, and may change it. Throwing ends the stream. */
  screen(line: string): string;
  onStray(line: string): void;
  /** No message is delivered until this resolves. */
  ready(): Promise<unknown> | undefined;
}

async function* linesOf(input: Readable): AsyncGenerator<string> {
  let partial = "";
  for await (const chunk of input.setEncoding("utf8")) {
    const lines: string[] = chunk.split("\n");
    lines[0] = partial + lines[0];
    partial = lines.pop() ?? "";
    yield* lines;
    if (partial.length > limits.agent.maxMessageChars)
      throw new Error(`wrote a message of more than ${limits.agent.maxMessageChars >> 20} MiB`);
  }
  yield partial;
}

function parse(line: string): AnyMessage | undefined {
  try {
    const message = JSON.parse(line);
    return message?.jsonrpc === "2.0" && ("method" in message || "id" in message) ? message : undefined;
  } catch {
    return undefined;
  }
}

/**
 * JSON-RPC over a child's pipes. The SDK's own framing reads as fast as the child writes, into a queue with no bound,
 * and drops what it can't parse. This one reads on demand, and keeps stray lines for an error to show.
 */
export function messageStream(output: Writable, input: Readable, hooks: MessageHooks): Stream {
  const lines = linesOf(input);
  async function pull(controller: ReadableStreamDefaultController<AnyMessage>): Promise<void> {
    for (let next = await lines.next(); !next.done; next = await lines.next()) {
      const line = hooks.screen(next.value);
      if (!line.trim()) continue;
      const message = parse(line);
      if (message) {
        await hooks.ready();
        return controller.enqueue(message);
      }
      hooks.onStray(line);
    }
    controller.close();
  }
  // A child that has died is noticed by its exit, which says more than a broken pipe.
  output.on("error", () => {});
  return {
    readable: new ReadableStream({ pull }, { highWaterMark: 0 }),
    writable: new WritableStream({ write: (message): void => void output.write(`${JSON.stringify(message)}\n`) }),
  };
}
