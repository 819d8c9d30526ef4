import type { ByteStream } from "@baton/link";
import { BatonError, limits, type Process, type ShellRequest, type StreamAddress } from "@baton/protocol";
import type { Clock, Random, Timer } from "@baton/runtime";
import type { OnOutput, SessionProcess, Shell } from "@baton/tools";
import type { Logger } from "pino";
import type { Link } from "../link/link.ts";
import { serveStream } from "./serve.ts";

interface Options {
  name: string;
  link: Link;
  clock: Clock;
  random: Random;
  log: Logger;
  /** A shell of the session has ended or is in use, so its files may be newer than their checkpoint. */
  onChange(sessionId: string): void;
}

/** Waits for the session's files. It starts nothing if `closed` is aborted by then. */
export type StartShell = (request: ShellRequest, onOutput: OnOutput, closed: AbortSignal) => Promise<Shell>;

interface Entry {
  sessionId: string;
  ending: AbortController;
  /** Once the shell has started. */
  process?: SessionProcess;
  /** Nothing of the shell runs any more. */
  gone?: Promise<void>;
  checkpointTimer?: Timer;
}

/** Users' shells on this node. From the moment one is asked for, it counts as a background command of its session. */
export class Shells {
  readonly #options: Options;
  /** By the stream's id. */
  readonly #entries = new Map<string, Entry>();
  /** Sessions whose agent has not been told of the work in a shell. */
  readonly #used = new Set<string>();

  constructor(options: Options) {
    this.#options = options;
  }

  has(sessionId: string): boolean {
    return this.#entries.size > 0 && this.#entriesOf(sessionId).length > 0;
  }

  processesOf(sessionId: string): SessionProcess[] {
    return this.#entriesOf(sessionId).flatMap(({ process }) => process ?? []);
  }

  /** Whether a shell may have changed the session's files since the last call. */
  takeUse(sessionId: string): boolean {
    return this.#used.delete(sessionId);
  }

  open(sessionId: string, address: StreamAddress, start: StartShell): void {
    if (this.#entries.has(address.streamId)) return;
    const entry: Entry = { sessionId, ending: new AbortController() };
    this.#entries.set(address.streamId, entry);
    entry.gone = this.#serve(entry, address, start).then(() => {
      entry.checkpointTimer?.cancel();
      this.#entries.delete(address.streamId);
      // Whoever called `end` takes the last checkpoint, or no longer has the session.
      if (!entry.ending.signal.aborted) this.#options.onChange(sessionId);
    });
  }

  /** Without an id, those of every session. */
  async end(reason: BatonError, sessionId?: string): Promise<void> {
    const entries = sessionId === undefined ? [...this.#entries.values()] : this.#entriesOf(sessionId);
    for (const { ending } of entries) ending.abort(reason);
    await Promise.all(entries.map(({ process, gone }) => Promise.all([process?.kill(), gone])));
  }

  #entriesOf(sessionId: string): Entry[] {
    return [...this.#entries.values()].filter((entry) => entry.sessionId === sessionId);
  }

  /** What a shell leaves running when it exits goes on. If its stream breaks first, all of it is ended. */
  async #serve(entry: Entry, address: StreamAddress, start: StartShell): Promise<void> {
    const { sessionId, ending } = entry;
    let shell: Shell | undefined;
    await serveStream(this.#options, address, ending.signal, async (stream, { target }) => {
      if (target?.$case !== "shell") return;
      if (this.#entriesOf(sessionId).length > limits.streams.maxShells)
        throw new BatonError("rate_limited", "The session has too many shells. /ps lists them, and ends one.");
      const onOutput: OnOutput = (bytes, from) => stream.write(bytes, from === "stderr" ? from : "data");
      const started = await start(target.value, onOutput, stream.closed);
      stream.send({ $case: "opened", value: this.#options.name });
      shell = started;
      entry.process = this.#describe(started, target.value, stream);
      this.#used.add(sessionId);
      void this.#passInput(entry, stream, started);
      const status = await Promise.race([started.exited, stream.whenClosed]);
      if (status === undefined) return started.kill();
      // A confined shell's sandbox is repaired before its user can go on to run git outside it.
      const notes = started.isRunning ? [] : await started.ended;
      for (const note of notes) void stream.write(Buffer.from(`baton: ${note}\r\n`), "stderr");
      await stream.sendLast({ $case: "exit", value: status });
      if (started.isRunning) this.#options.onChange(sessionId);
    });
    await shell?.ended;
    if (shell) this.#used.add(sessionId);
  }

  async #passInput(entry: Entry, stream: ByteStream, shell: Shell): Promise<void> {
    const { clock, onChange } = this.#options;
    stream.onResize = (size): void => shell.resize(size);
    stream.openWindow(limits.streams.windowBytes);
    try {
      for (let frame = await stream.read(); frame.$case === "data"; frame = await stream.read()) {
        await shell.write(frame.value);
        if (!shell.isRunning) return;
        this.#used.add(entry.sessionId);
        entry.checkpointTimer ??= clock.after(limits.streams.checkpointMs, () => {
          entry.checkpointTimer = undefined;
          onChange(entry.sessionId);
        });
      }
      shell.endInput();
    } catch {
      // The stream has closed, which `#serve` sees too.
    }
  }

  #describe(shell: Shell, { command }: ShellRequest, stream: ByteStream): SessionProcess {
    const { clock, random } = this.#options;
    const id = `s${random.hex(3)}`;
    const startedAtMs = clock.monotonic();
    return {
      id,
      view: (): Process => ({
        id,
        command: command.slice(0, limits.shownScriptBytes),
        isShell: true,
        ageMs: clock.monotonic() - startedAtMs,
        ending: shell.isRunning ? "" : "Ended",
        output: "",
      }),
      kill(): Promise<void> {
        stream.fail(new BatonError("conflict", "The shell was ended with /ps."));
        return shell.kill();
      },
    };
  }
}
