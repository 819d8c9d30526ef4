import { homedir } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import type { Client } from "@baton/client";
import { type Action, BatonError, hasCode, limits, type Session } from "@baton/protocol";
import { parseInput } from "@baton/transcript";
import { startSession } from "../client/session/start-session.ts";
import { type LocalFile, readAttachments } from "../client/turn/input.ts";
import type { SessionFlags } from "../session-flags.ts";
import { bindToShown, type VisibleState } from "./bind.ts";
import type { Display } from "./display.ts";
import { FollowedSession } from "./followed-session.ts";
import { helpLines } from "./view/help.ts";
import { exchange, spaced } from "./view/items.ts";
import { banner } from "./view/panels.ts";

export interface ChatSetup {
  client: Client;
  home: string;
  flags: SessionFlags;
  /** The session to resume. Without an id, the settings of the session that the first message will create. */
  session: Session;
  files: LocalFile[];
}

/** How long leaving waits for input that is still on its way. */
const finishMs = 2000;

/** A path as a shell user types it, or as a terminal writes a file that is dropped on it. */
function pathOf(typed: string): string {
  const path = /^(["'])(.*)\1$/.exec(typed)?.[2] ?? typed.replace(/\\([ '"()&])/g, "$1");
  return path.replace(/^~(?=\/)/, homedir);
}

/** Carries out what the user enters, one input at a time and in order. */
export class InputSender {
  followed?: FollowedSession;
  /** Files to attach to the next message. */
  files: LocalFile[];
  readonly #setup: ChatSetup;
  readonly #display: Display;
  readonly #sessionKey = crypto.randomUUID();
  #last: Promise<unknown> = Promise.resolve();
  #waiting = 0;
  /** An input that may or may not have arrived. Sent again with its key, it can't arrive twice. */
  #doubtful?: { text: string; key: string };

  constructor(setup: ChatSetup, display: Display) {
    this.#setup = setup;
    this.#display = display;
    this.files = setup.files;
  }

  get session(): Session {
    return this.followed?.transcript.session ?? this.#setup.session;
  }

  get isBusy(): boolean {
    return this.#waiting > 0;
  }

  async enter(session: Session, { quietly = false } = {}): Promise<FollowedSession> {
    const next = await FollowedSession.open(this.#setup.client, session, () => this.#display.refreshSoon());
    if (!quietly) this.#display.print((width) => banner(session, width));
    this.followed?.close();
    this.followed = next;
    this.#display.refresh();
    return next;
  }

  submit(text: string, shown: VisibleState): Promise<void> {
    return this.#inOrder(async () => {
      const attach = /^\/attach(?:\s+(.*))?$/is.exec(text.trim());
      if (attach) await this.#attach(attach[1]);
      else if (/^\/help$/i.test(text.trim())) this.#display.print((width) => spaced(helpLines(width, this.session)));
      else await this.#send(text, shown);
    });
  }

  /** Sends an action without printing its reply, for shortcuts whose effect shows in the session. */
  act(kind: Action["kind"]): Promise<void> {
    return this.#inOrder(async () => {
      if (this.followed) await this.#setup.client.act(this.followed.id, kind);
    });
  }

  async finish(): Promise<void> {
    await Promise.race([this.#last, sleep(finishMs)]);
    this.followed?.close();
  }

  #inOrder(work: () => Promise<void>): Promise<void> {
    this.#waiting++;
    const done = this.#last.then(work).finally(() => {
      this.#waiting--;
      this.#display.refreshSoon();
    });
    this.#last = done.catch(() => {});
    return done;
  }

  async #attach(typed: string | undefined): Promise<void> {
    if (typed && this.files.length >= limits.maxAttachments) {
      throw new BatonError("invalid", `A message may have ${limits.maxAttachments} attachments.`);
    }
    if (!typed && this.files.length === 0) this.#reply("/attach", "Usage: /attach FILE");
    this.files = typed ? [...this.files, ...(await readAttachments([pathOf(typed)]))] : [];
  }

  async #send(text: string, shown: VisibleState): Promise<void> {
    const { client } = this.#setup;
    const input = parseInput(text, this.session);
    if ("reply" in input) return this.#reply(text, input.reply);
    const kind = "action" in input ? input.action.kind : undefined;
    const isMessage = kind?.$case === "say";
    const bound = bindToShown(kind, shown);
    if (!this.followed && !isMessage && kind?.$case !== "update" && !("show" in input)) {
      return this.#reply(text, kind?.$case === "queueList" ? "The queue is empty." : "There are no messages yet.");
    }
    const { id } = this.followed ?? (await this.#create());
    const attachments = await Promise.all((isMessage ? this.files : []).map((file) => client.attach(id, file)));
    const key = this.#doubtful?.text === text ? this.#doubtful.key : crypto.randomUUID();
    this.#doubtful = undefined;
    const sending = bound ? client.act(id, bound, { key }) : client.send(id, text, { key, attachments });
    const receipt = await sending.catch((error: unknown) => {
      if (hasCode(error, "unavailable")) this.#doubtful = { text, key };
      throw error;
    });
    // A message needs no reply: it shows in the transcript, or above the input while it waits.
    if (isMessage) this.files = [];
    else if (receipt.sessionId === id) this.#reply(text, receipt.message);
    else await this.enter(await client.api.sessions.get({ sessionId: receipt.sessionId }));
  }

  async #create(): Promise<FollowedSession> {
    const { client, flags, home } = this.#setup;
    const start = (): Promise<Session> => startSession(client, flags, home, { key: this.#sessionKey });
    const copiesFiles = flags.send !== undefined || flags.portable;
    return this.enter(await (copiesFiles ? this.#display.stepAside(start) : start()), { quietly: true });
  }

  #reply(command: string, message: string): void {
    this.#display.print((width) => spaced(exchange(command, message, width)));
  }
}
