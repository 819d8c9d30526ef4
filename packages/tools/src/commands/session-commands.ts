import { randomBytes } from "node:crypto";
import { readdirSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { type BodyOf, limits, type RunOptions } from "@baton/protocol";
import type { ProcessHooks } from "../processes/process-tree.ts";
import { loadSpawner, type Pipe, type Spawner } from "../processes/spawner.ts";
import type { Confinement } from "../sandbox/sandbox.ts";
import { firstBytes } from "../text.ts";
import { Command } from "./command.ts";
import { Output } from "./output.ts";
import type { PipePool } from "./pipes.ts";

export interface CommandHost {
  pipes: PipePool;
  secretEnv: readonly string[];
  /** What every command starts from. Reading the process's own each time is slow. */
  env: NodeJS.ProcessEnv;
  hooks: ProcessHooks;
}

interface Listener {
  onBackgroundEnd(): void;
  /** No command is running, and none is left for the model to ask about. */
  onEmpty(): void;
}

/** The commands of one session on this node. */
export class SessionCommands {
  /** Those that the model can ask about, finished ones too. */
  readonly background = new Map<string, Command>();
  readonly #running = new Set<Command>();
  readonly #unloggedEnds: BodyOf<"background_ended">[] = [];
  readonly #host: CommandHost;
  readonly #spillDirectory: string;
  readonly #listener: Listener;
  #starting = 0;
  #isEnded = false;

  constructor(host: CommandHost, spillDirectory: string, listener: Listener) {
    this.#host = host;
    this.#spillDirectory = spillDirectory;
    this.#listener = listener;
  }

  get hasBackground(): boolean {
    return [...this.background.values()].some((command) => command.isRunning);
  }

  /** Starts nothing if the call was stopped meanwhile. */
  async start(
    script: string,
    directory: string,
    confine: () => Promise<Confinement | undefined>,
    { stop, secrets, traceparent }: Pick<RunOptions, "stop" | "secrets" | "traceparent">,
  ): Promise<Command | undefined> {
    const { pipes, hooks } = this.#host;
    let pipe: Pipe | undefined;
    let confinement: Confinement | undefined;
    let spawner: Spawner;
    this.#starting++;
    try {
      spawner = await loadSpawner();
      pipe = await pipes.take();
      confinement = await confine();
    } catch (error) {
      if (pipe) pipes.release(pipe);
      throw error;
    } finally {
      this.#starting--;
    }
    if (this.#isEnded || stop.aborted) {
      pipes.release(pipe);
      await confinement?.close();
      return undefined;
    }
    // Random, so that an id from before a move or a restart matches no command. The letter keeps it from being a number.
    const id = `p${randomBytes(3).toString("hex")}`;
    const output = new Output(join(this.#spillDirectory, `${id}.log`), () => this.#dropOldSpills(), secrets?.mask);
    const env = {
      ...this.#host.env,
      TRACEPARENT: traceparent || undefined,
      ...confinement?.env,
      ...secrets?.env,
    };
    const command = new Command({ id, script, directory, confinement, env, pipe, output, hooks, spawner });
    this.#running.add(command);
    void command.ended.then(() => {
      this.#running.delete(command);
      if (this.#starting + this.#running.size + this.background.size === 0) this.#listener.onEmpty();
    });
    return command;
  }

  get isFull(): boolean {
    return this.#running.size >= limits.maxBackgroundCommands;
  }

  keep(command: Command): void {
    const finished = [...this.background.values()].find(({ isRunning }) => !isRunning);
    if (finished && this.background.size >= limits.maxBackgroundCommands) this.background.delete(finished.id);
    this.background.set(command.id, command);
    void command.ended.then(() => {
      if (this.#isEnded) return;
      const { id: backgroundId, script, hasFailed: failed, ending } = command;
      const shown = firstBytes(script, limits.shownScriptBytes);
      this.#unloggedEnds.push({ type: "background_ended", backgroundId, command: shown, failed, ending });
      this.#listener.onBackgroundEnd();
    });
  }

  /** A record for each background command that has ended since the last call. */
  takeEnds(): BodyOf<"background_ended">[] {
    return this.#unloggedEnds.splice(0);
  }

  /** Ends every command, and refuses new ones. */
  async end(): Promise<void> {
    this.#isEnded = true;
    await Promise.all([...this.#running].map((command) => command.kill()));
  }

  #dropOldSpills(): void {
    const files = readdirSync(this.#spillDirectory).map((name) => {
      const path = join(this.#spillDirectory, name);
      return { path, writtenAt: statSync(path).mtimeMs };
    });
    files.sort((a, b) => b.writtenAt - a.writtenAt);
    for (const { path } of files.slice(limits.maxSpillFiles - 1)) rmSync(path);
  }
}
