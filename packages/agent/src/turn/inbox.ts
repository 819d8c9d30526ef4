import {
  type Answer,
  type Control,
  type InboxItem,
  type RewindInPlace,
  Settings,
  type StreamAddress,
  type ToolResult,
  type UserMessage,
} from "@baton/protocol";

type Kind = NonNullable<InboxItem["kind"]>;

/** What users and the coordinator have asked of the session's holder: messages, answers, errands, a stop or a hand-off. */
export class Inbox {
  #control: Control;
  readonly #taken = new Set<string>();
  #overdue = false;
  #filesChanged = false;
  readonly #stop = new AbortController();
  #interrupt = new AbortController();
  #cut = new AbortController();
  #listeners: (() => void)[] = [];

  constructor(control: Control) {
    this.#control = control;
    this.#react();
  }

  get version(): number {
    return this.#control.version;
  }

  get settings(): Settings {
    return this.#control.settings ?? Settings.create();
  }

  get handOff(): boolean {
    return this.#control.handOff || this.#overdue;
  }

  /** The session must leave this node at once, and its turn goes on elsewhere. */
  get hurried(): boolean {
    return this.#overdue && !this.stopped;
  }

  /** The user has asked for the turn to end. */
  get stopped(): boolean {
    return this.#waiting().some(({ kind }) => kind?.$case === "stop");
  }

  /** The stop comes from the turn's deadline. */
  get timedOut(): boolean {
    return this.#waiting().some(({ timedOut }) => timedOut);
  }

  /** A message or an errand waits for the turn's loop. */
  get hasInput(): boolean {
    return this.#waiting().some(({ kind }) => ["message", "compact", "snapshot"].includes(kind?.$case ?? ""));
  }

  /** Aborted when a running command must end: by a stop, or by `hurry`. */
  get stopSignal(): AbortSignal {
    return this.#stop.signal;
  }

  /** Aborted while a message waits that redirects the turn. */
  get interruptSignal(): AbortSignal {
    return this.#interrupt.signal;
  }

  /** Aborted together with `stopSignal` or `interruptSignal`. */
  get cutSignal(): AbortSignal {
    return this.#cut.signal;
  }

  update(control: Control): void {
    if (control.version <= this.#control.version) return;
    this.#control = control;
    this.#react();
  }

  /** The session must leave this node now, without waiting for the end of the round. */
  hurry(): void {
    this.#overdue = true;
    this.#react();
  }

  /** A background command has ended, so the files may be newer than their checkpoint. */
  noteFilesChanged(): void {
    this.#filesChanged = true;
    this.#react();
  }

  /** Only this node knows that, unlike a request for a checkpoint, which stays with the coordinator until it is done. */
  get hasChangedFiles(): boolean {
    return this.#filesChanged;
  }

  get wantsCheckpoint(): boolean {
    return this.#filesChanged || this.#waiting().some(({ kind }) => kind?.$case === "checkpoint");
  }

  /** For a checkpoint of all files that starts now. Returns the ids of the items that asked for one. */
  takeCheckpointRequests(): string[] {
    this.#filesChanged = false;
    return this.takeErrands("checkpoint");
  }

  changed(): Promise<void> {
    return new Promise((resolve) => this.#listeners.push(resolve));
  }

  takeMessages(): UserMessage[] {
    const messages = this.#take((kind) => (kind.$case === "message" ? kind.value : undefined)).map(
      ({ value }) => value,
    );
    if (this.#interrupt.signal.aborted && !this.#stop.signal.aborted) {
      this.#interrupt = new AbortController();
      this.#cut = new AbortController();
    }
    return messages;
  }

  hasAnswer(callId: string): boolean {
    return this.#waiting().some(({ kind }) => kind?.$case === "answer" && kind.value.callId === callId);
  }

  takeAnswer(callId: string): { id: string; value: Answer } | undefined {
    return this.#take((kind) => (kind.$case === "answer" && kind.value.callId === callId ? kind.value : undefined))[0];
  }

  takeShellRequests(): { id: string; value: StreamAddress }[] {
    return this.#take((kind) => (kind.$case === "shell" ? kind.value : undefined));
  }

  takeSubagentResults(): ToolResult[] {
    return this.#take((kind) => (kind.$case === "subagentResult" ? kind.value : undefined)).map(({ value }) => value);
  }

  /** Its `rewound` record takes it out of the inbox. */
  get rewind(): RewindInPlace | undefined {
    return this.#waiting().flatMap(({ kind }) => (kind?.$case === "rewind" ? [kind.value] : []))[0];
  }

  /** Returns the items' ids. */
  takeErrands(errand: "compact" | "snapshot" | "checkpoint" | "rewind" | "pullRequest"): string[] {
    return this.#take((kind) => (kind.$case === errand ? kind.value : undefined)).map(({ id }) => id);
  }

  #waiting(): InboxItem[] {
    return this.#control.items.filter(({ id }) => !this.#taken.has(id));
  }

  /** Takes each item once. The coordinator goes on listing an item until the record that delivers it is stored. */
  #take<Value>(match: (kind: Kind) => Value | undefined): { id: string; value: Value }[] {
    return this.#waiting().flatMap(({ id, kind }) => {
      const value = kind && match(kind);
      if (value === undefined) return [];
      this.#taken.add(id);
      return [{ id, value }];
    });
  }

  #react(): void {
    const redirected = this.#waiting().some(({ kind }) => kind?.$case === "message" && kind.value.kind === "interrupt");
    if (this.stopped || this.#overdue) this.#stop.abort();
    else if (redirected) this.#interrupt.abort();
    if (this.#stop.signal.aborted || redirected) this.#cut.abort();
    for (const listener of this.#listeners.splice(0)) listener();
  }
}
