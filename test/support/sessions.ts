import { spawnSync } from "node:child_process";
import type { Client } from "@baton/client";
import type { Event, EventOf, EventType, Session } from "@baton/protocol";
import { onTestFinished } from "vitest";
import { eventually } from "./eventually.ts";

export const bash = (command: string, more = {}) => ({ name: "bash", input: { command, ...more } });
export const write = (path: string, content: string) => ({ name: "write_file", input: { path, content } });
export const read = (path: string) => ({ name: "read_file", input: { path } });

/** A promise that the test resolves, to hold a scripted reply at a chosen point. */
export function gate() {
  let open = () => {};
  const opened = new Promise<void>((resolve) => {
    open = resolve;
  });
  return { opened, open };
}

export function ofType<T extends EventType>(events: readonly Event[], type: T) {
  return events.filter((event) => event.type === type) as EventOf<T>[];
}

export async function collect(stream: AsyncIterable<Event>) {
  const events: Event[] = [];
  for await (const event of stream) events.push(event);
  return events;
}

type Create = NonNullable<Parameters<Client["create"]>[0]>;

/** Runs one turn to its end, by default with full permissions. */
export function runTurn(client: Client, text: string, session: Create = {}) {
  return collect(client.run({ text, session: { ...session, settings: { permissions: "full", ...session.settings } } }));
}

/** A session with a watcher on it, as a user's window would be. */
export class Window {
  readonly events: Event[] = [];
  readonly #closed = new AbortController();
  #failure: unknown;

  constructor(
    readonly client: Client,
    readonly id: string,
  ) {
    const follow = async () => {
      for await (const event of client.watch(id, this.#closed)) this.events.push(event);
    };
    follow().catch((error) => {
      this.#failure = error;
    });
  }

  get records() {
    return this.events.filter(({ seq }) => seq > 0);
  }

  all<T extends EventType>(type: T) {
    return ofType(this.events, type);
  }

  send(text: string, key?: string) {
    return this.client.send(this.id, text, { key });
  }

  session() {
    return this.client.api.sessions.get({ sessionId: this.id });
  }

  /** Waits for the `count`th event of a type. */
  async seen<T extends EventType>(type: T, count = 1) {
    await eventually(() => this.#failure || this.all(type).length >= count);
    if (this.all(type).length < count) throw this.#failure;
    return this.all(type)[count - 1] as EventOf<T>;
  }

  /** Waits until the registry shows that state, and this window has every record up to it. */
  async becomes(wanted: Session["state"] | ((session: Session) => unknown)) {
    const session = await eventually(async () => {
      const now = await this.session();
      return (typeof wanted === "string" ? now.state === wanted : wanted(now)) ? now : undefined;
    });
    await eventually(() => this.records.length >= session.head);
    return session;
  }

  /** Waits until the running command has printed `text`. */
  prints(text: string) {
    return eventually(() =>
      this.all("tool_output")
        .map((event) => event.text)
        .join("")
        .includes(text),
    );
  }

  close() {
    this.#closed.abort();
  }
}

/** Opens a new session, by default with full permissions, and sends it `prompt`. */
export async function begin(client: Client, prompt: string, session: Create = {}) {
  const { id } = await client.create({ ...session, settings: { permissions: "full", ...session.settings } });
  const window = new Window(client, id);
  onTestFinished(() => window.close());
  await window.seen("session_updated");
  if (prompt) await window.send(prompt);
  return window;
}

/** A command that prints "started", waits for the test to create `path`, and prints "finished". */
export const untilExists = (path: string) => `echo started; until [ -e ${path} ]; do sleep 0.02; done; echo finished`;

/** A zombie has ended, though nothing may reap it in a container. */
export function isRunning(pid: number) {
  return /^[^Z]/.test(spawnSync("ps", ["-o", "stat=", "-p", String(pid)], { encoding: "utf8" }).stdout.trim());
}
