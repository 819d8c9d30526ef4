import { type Client, connect } from "@baton/client";
import { batonHome } from "@baton/config/home";
import { BatonError, hasCode, isHidden, type Session, safeLine, safeText } from "@baton/protocol";
import { describeForkCopy, describeRewind, isNoChange } from "@baton/transcript";
import { type JsonFlag, note, print, printJson, printJsonLine, printTable, shortId } from "../output/output.ts";
import { confirm } from "../turn/ask.ts";
import { Printer } from "../turn/printer.ts";
import { type RunFlags, run } from "../turn/run.ts";
import { noteConnection } from "../turn/watch.ts";
import { sessionRequest } from "./start-session.ts";

export async function listTurns(id: string, { json }: JsonFlag): Promise<void> {
  const { session, records } = await connect().archive(id);
  const endings = new Map(records.flatMap((record) => (record.type === "done" ? [[record.turn, record.reason]] : [])));
  const turns = records.flatMap((record) => {
    if (record.type !== "user_message" || record.kind !== "prompt") return [];
    const { turn, seq, text } = record;
    return [{ turn, ending: endings.get(turn), rewound: isHidden(session.hidden, seq), prompt: text }];
  });
  if (json) return printJson(turns);
  if (turns.length === 0) return note("The session has had no turns.");
  printTable(
    ["TURN", "STATE", "PROMPT"],
    turns.map(({ turn, ending = "open", rewound, prompt }) => [
      `${turn}`,
      rewound ? "rewound" : ending,
      safeLine(prompt, 80),
    ]),
  );
}

interface RewindFlags extends JsonFlag {
  turn?: number;
  undo?: boolean;
  files?: boolean;
  conversation?: boolean;
  yes?: boolean;
  dryRun?: boolean;
}

export async function rewind(sessionId: string, flags: RewindFlags): Promise<void> {
  const client = connect();
  const scope = flags.files ? "files" : flags.conversation ? "conversation" : "both";
  const request = { turn: flags.turn, undo: flags.undo, scope } as const;
  const plan = await client.api.sessions.planRewind({ sessionId, rewind: request });
  if (flags.json) printJson(plan);
  if (isNoChange(plan)) return note("That would change nothing.");
  if (flags.dryRun) return flags.json ? undefined : print(describeRewind(plan));
  note(describeRewind(plan));
  await confirm("A rewind can itself be undone.", flags.yes);
  const printer = new Printer({ replies: process.stderr, notes: process.stderr, live: false, onlooker: false });
  const { message, conflicts } = await client.rewind(
    sessionId,
    { ...request, basis: plan.basis },
    {
      onConnection: noteConnection(printer),
      onEvent: (event): void => void (event.type === "session_updated" && printer.show(event)),
    },
  );
  (flags.json ? note : print)(safeText(message.replace("/rewind", `baton rewind ${sessionId}`)));
  if (conflicts) process.exitCode = 1;
}

interface ForkFlags extends RunFlags {
  turn?: number;
  yes?: boolean;
}

async function createFork(client: Client, sessionId: string, flags: ForkFlags): Promise<Session> {
  const { settings, placement } = sessionRequest({ ...flags, scratch: true }, batonHome());
  const key = flags.key && `fork ${flags.key}`;
  const request = { sessionId, turn: flags.turn, session: { settings, placement, key } };
  try {
    return await client.fork({ ...request, copyDirectory: flags.yes });
  } catch (error) {
    if (!hasCode(error, "needs_consent")) throw error;
    const { workspace = { dir: "", node: "" } } = await client.api.sessions.get({ sessionId });
    await confirm(describeForkCopy(workspace), false);
    return client.fork({ ...request, copyDirectory: true });
  }
}

export async function fork(sessionId: string, words: string[], flags: ForkFlags): Promise<void> {
  const { attach, detach, timeout, key, json } = flags;
  if (words.length === 0 && (attach || timeout))
    throw new BatonError("invalid", "--attach and --timeout need a prompt.");
  const client = connect();
  const { id } = await createFork(client, sessionId, flags);
  if (words.length > 0) {
    // The answer has stdout to itself. With --detach, `run` prints the id there.
    if (!detach) note(`Forked session ${id}.`);
    return run(words, { session: id, attach, detach, timeout, key, json });
  }
  if (json) return printJsonLine({ sessionId: id });
  print(id);
  if (process.stdout.isTTY) note(`Go on with: baton --session ${shortId(id)}`);
}
