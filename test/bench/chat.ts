import { spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { Terminal } from "../support/clients/terminal.ts";
import { type Cluster, startCluster } from "../support/cluster.ts";

const records = 10_000;
const keystrokes = 60;
const section =
  "## Step\n\nSome **prose** with `code`, long enough to be wrapped at the margin of an ordinary window.\n\n";
const markdown = `${section}\`\`\`ts\n${"const total = sum(items, 1);\n".repeat(8)}\`\`\`\n\n`;

async function longSession({ client, model }: Cluster) {
  const calls = Array.from({ length: 98 }, () => ({ name: "list_directory", input: { path: "." } }));
  model.script = ({ round, tools }) => (round === 0 && tools.length > 0 ? { calls } : { text: [markdown] });
  const { id } = await client.create({ settings: { permissions: "full" } });
  for (let head = 0; head < records; ) {
    for await (const { seq } of client.run({ text: "Go on.", session: { resumeSessionId: id } }))
      head = Math.max(head, seq);
    model.requests.length = 0;
  }
  return id;
}

/** A tmux client in control mode, which hears each write to the terminal as it happens. */
function listen({ socket }: Terminal) {
  const tmux = spawn("tmux", ["-u", "-S", socket, "-C", "attach"], { stdio: ["pipe", "pipe", "ignore"] });
  const lines = createInterface({ input: tmux.stdout });
  return {
    press: (key: string) => tmux.stdin.write(`send-keys ${key}\n`),
    written: (text: string) =>
      new Promise<void>((resolve, reject) => {
        const timer = setTimeout(() => reject(new Error(`The chat never wrote ${text}`)), 30_000);
        lines.on("line", function check(line) {
          if (!line.includes(text)) return;
          lines.off("line", check);
          clearTimeout(timer);
          resolve();
        });
      }),
  };
}

/** From each key to the frame that shows it, in ascending order. */
async function latencies({ press, written }: ReturnType<typeof listen>, letter: string) {
  const times: number[] = [];
  for (let typed = 1; typed <= keystrokes; typed++) {
    const start = performance.now();
    press(letter);
    await written(letter.repeat(typed));
    times.push(performance.now() - start);
    // A fast typist's pace, which also spreads the keys over the frames of a stream.
    await sleep(37);
  }
  press("C-u");
  return times.sort((a, b) => a - b);
}

/** The terminal chat in a session of 10,000 records, in tmux at 80x24. */
export async function benchChat(): Promise<{ name: string; value: number; unit: string }[]> {
  const cluster = await startCluster({ direct: true });
  let terminal: Terminal | undefined;
  try {
    const id = await longSession(cluster);
    const start = performance.now();
    terminal = await Terminal.open(["--resume", id], { home: cluster.homeOf("local") });
    const control = listen(terminal);
    await control.written("busy:");
    const openMs = performance.now() - start;
    const idle = await latencies(control, "Q");

    cluster.model.script = () => ({ text: markdown.repeat(400), chunkMs: 5 });
    const streams = control.written("prose");
    await terminal.enter("Write a lot.");
    await streams;
    const streaming = await latencies(control, "Z");

    const at = (times: number[], share: number) => times[Math.floor(times.length * share)] as number;
    return Object.entries({
      "chat: open a session of 10,000 records": openMs,
      "chat: keystroke, median": at(idle, 0.5),
      "chat: keystroke, p95": at(idle, 0.95),
      "chat: keystroke while a reply streams, median": at(streaming, 0.5),
      "chat: keystroke while a reply streams, p95": at(streaming, 0.95),
    }).map(([name, value]) => ({ name, value, unit: "ms" }));
  } finally {
    await terminal?.close();
    await cluster.stop();
  }
}
