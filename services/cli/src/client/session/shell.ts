import { spawnSync } from "node:child_process";
import { once } from "node:events";
import { type Client, connect, type Shell } from "@baton/client";
import { safeLine, type TerminalSize } from "@baton/protocol";
import { exitAfterOutput } from "../../failure.ts";
import { note, shortId } from "../output/output.ts";

const { stdin, stdout, stderr } = process;

/** Leaves the alternate screen, and turns off what a full-screen program may have left on: mouse reports and the like. */
const resetModes =
  "\x1b[?1047l\x1b[?25h\x1b[?1l\x1b>\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1006l\x1b[?2004l\x1b[0m\r\n";

/** One word is a line for bash. Several reach the program as they are. */
function commandLine(words: string[]): string {
  const quote = (word: string): string => (/^[\w@%+:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);
  return words.length === 1 ? (words[0] as string) : words.map(quote).join(" ");
}

const terminalSize = (): TerminalSize => ({ columns: stdout.columns, rows: stdout.rows });

async function passStreams(shell: Shell): Promise<void> {
  const passInput = async (): Promise<void> => {
    for await (const chunk of stdin) await shell.write(chunk);
  };
  // Input that can't be read, as under `nohup`, is input that has ended.
  void passInput()
    .catch(() => {})
    .then(() => shell.endInput());
  for await (const { from, bytes } of shell) if (!process[from].write(bytes)) await once(process[from], "drain");
}

async function passTerminal(shell: Shell): Promise<void> {
  stdin.setRawMode(true);
  // Node's raw mode still turns a line feed into CR LF, and full-screen programs use it to move straight down.
  spawnSync("stty", ["-opost"], { stdio: ["inherit", "ignore", "ignore"] });
  stdout.on("resize", () => shell.resize(terminalSize()));
  shell.resize(terminalSize());
  try {
    await passStreams(shell);
  } finally {
    if (shell.status === undefined) stdout.write(resetModes);
    stdin.setRawMode(false);
  }
}

/** During a turn the files are stored when its current call ends, which is not worth waiting for. */
async function awaitCheckpoint(client: Client, sessionId: string): Promise<void> {
  const { turn, lastDone } = await client.api.sessions.get({ sessionId });
  if (turn > 0 && !lastDone) return;
  const { checkpointProblem } = (await client.checkpoint(sessionId)).session;
  if (checkpointProblem) note(`The files could not be stored: ${checkpointProblem}`);
}

export async function shell(given: string, words: string[]): Promise<void> {
  const client = connect();
  const { id } = await client.api.sessions.get({ sessionId: given });
  const command = commandLine(words);
  // A terminal has one output, so a command whose errors are redirected gets none.
  const hasTerminal = stdin.isTTY && stdout.isTTY && (stderr.isTTY || !command);
  const terminal = hasTerminal ? { terminal: terminalSize(), term: process.env.TERM } : {};
  const opened = await client.shell(id, { command, ...terminal });
  if (hasTerminal && !command) note(`Session ${shortId(id)}, on ${safeLine(opened.node)}. Ctrl-D leaves.`);
  await (hasTerminal ? passTerminal : passStreams)(opened);
  stdin.destroy();
  // The command has run, so its status must not be lost to a failure here.
  await awaitCheckpoint(client, id).catch((error) => note(`The files may not be stored yet: ${error.message}`));
  process.exitCode = opened.status;
  exitAfterOutput();
}
