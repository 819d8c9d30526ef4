import { type Client, connect } from "@baton/client";
import { batonHome } from "@baton/config/home";
import { BatonError, type Event, eventToJson } from "@baton/protocol";
import { exitAfterOutput } from "../../failure.ts";
import type { PromptFlags, SessionFlags } from "../../session-flags.ts";
import { stopRequested } from "../../stack/signals.ts";
import { type JsonFlag, note, print, printJsonLine, shortId } from "../output/output.ts";
import { duration } from "../output/time.ts";
import { sessionRequest } from "../session/start-session.ts";
import { Asker, atTerminal } from "./ask.ts";
import { exit, exitStatusOf } from "./exit.ts";
import { readAttachments, readPrompt } from "./input.ts";
import { Printer } from "./printer.ts";
import { promptOptions } from "./prompt-options.ts";
import { traced } from "./traced.ts";
import { adviseOnDenied, type Prompt, Turn } from "./turn.ts";
import { noteConnection } from "./watch.ts";

export interface RunFlags extends SessionFlags, PromptFlags, JsonFlag {
  attach?: string[];
  each?: boolean;
  detach?: boolean;
  key?: string;
}

const longestTimerMs = 2 ** 31 - 1;

/**
 * Aborts at Ctrl-C, SIGTERM or the timeout, with the exit status as its reason. A second signal ends the process. The
 * cluster keeps the timeout too, but only this one covers an upload, or a cluster that doesn't answer.
 */
function cutShort(timeoutMs: number | undefined): AbortSignal {
  const controller = new AbortController();
  void stopRequested().then(() => controller.abort(exit.stopped));
  if (timeoutMs) {
    const expire = (): void => {
      note(`The timeout of ${duration(timeoutMs)} has passed.`);
      controller.abort(exit.failed);
    };
    setTimeout(expire, Math.min(timeoutMs, longestTimerMs)).unref();
  }
  return controller.signal;
}

async function detach(turn: Turn, flags: RunFlags): Promise<void> {
  for await (const { sessionId } of turn.events(flags, batonHome())) {
    if (flags.json) printJsonLine({ sessionId });
    else print(sessionId);
    if (process.stdout.isTTY) note(`Follow it with: baton watch ${shortId(sessionId)}`);
    break;
  }
}

async function follow(client: Client, turn: Turn, flags: RunFlags, signal: AbortSignal): Promise<number> {
  const { stdout, stderr } = process;
  const printer = new Printer({
    replies: stdout,
    notes: stderr,
    live: stdout.isTTY && !flags.outputSchema,
    onlooker: false,
  });
  const asker = atTerminal ? new Asker(client) : undefined;
  signal.addEventListener("abort", () => {
    asker?.close();
    turn.stop();
  });
  const show = (event: Event): void => {
    if (flags.json) printJsonLine(eventToJson(event));
    if (!flags.json || event.type === "session_updated") printer.show(event);
  };

  let isFirst = true;
  try {
    for await (const event of turn.events(flags, batonHome(), { onConnection: noteConnection(printer) })) {
      show(event);
      if (event.type !== "session_updated" || !event.session) continue;
      if (isFirst && flags.session && event.session.queue.length > 0 && event.session.state !== "waiting") {
        printer.note("Waiting: the session is busy with an earlier prompt.", "yellow");
      }
      isFirst = false;
      if (!signal.aborted) asker?.follow(event.session);
    }
  } finally {
    asker?.close();
    printer.end();
  }

  const id = shortId(turn.sessionId);
  if (!turn.reason)
    note(`The turn may not have ended. \`baton session ${id ? `show ${id}` : "list"}\` says where it stands.`);
  if (turn.denied.length > 0) note(await adviseOnDenied(client, turn));
  if (id && !flags.json && turn.reason !== "failed") printer.note(`Go on with: baton run --session ${id} PROMPT`);
  if (turn.reason === "stopped" || !turn.reason) return signal.reason ?? exit.stopped;
  if (turn.denied.length > 0 && turn.reason !== "failed") return exit.denied;
  return exitStatusOf(turn.reason);
}

export async function run(words: string[], flags: RunFlags): Promise<void> {
  // Wrong flags are named before anyone is asked to type a prompt.
  if (!flags.each) sessionRequest(flags, batonHome());
  if (flags.key === "") throw new BatonError("invalid", "The key is empty.");
  const options = promptOptions(flags);
  const client = connect();
  const files = await readAttachments(flags.attach);
  const text = await readPrompt(words);
  if (!text.trim() && files.length === 0) {
    throw new BatonError("invalid", 'The prompt is empty. Give it as in: baton run "list the files", or on stdin.');
  }
  const unattended = Boolean(flags.each) || !(atTerminal || flags.detach);
  const signal = flags.detach ? undefined : cutShort(flags.timeout);
  await traced("baton run", async (headers) => {
    const prompt: Prompt = { text, files, key: flags.key ?? crypto.randomUUID(), unattended, headers, options };
    if (!signal) return detach(new Turn(client, { ...prompt, options: { ...options, detach: true } }), flags);
    process.exitCode = flags.each
      ? await (await import("../session/each.ts")).runOnEach(client, prompt, flags, signal)
      : await follow(client, new Turn(client, prompt), flags, signal);
  });
  // An upload that was abandoned would keep the process alive.
  if (signal?.aborted) exitAfterOutput();
}
