import type { Action, AgentCommand, QueueTarget, Session, Update } from "@baton/protocol";
import { BatonError, BusyMode_Value, didYouMean, efforts, isOutsideAgent, permissionLevels } from "@baton/protocol";

export type Topic = "agent" | "busy" | "effort" | "model" | "permissions" | "secret" | "title" | "usage";

/** What typed text asks for: an action, a fact about the session, or a fixed reply. */
export type Input = { action: Action } | { show: Topic } | { reply: string };

export interface SlashCommand {
  name: string;
  args: string;
  about: string;
  /** Words that may follow the name, for completion. */
  words?: readonly string[];
  parse(rest: string): Input;
}

const act = (kind: Action["kind"]): Input => ({ action: { kind } });
const update = (value: Partial<Update>): Input =>
  act({ $case: "update", value: { allow: [], deny: [], fallback: [], secrets: [], ...value } });
const say = (text: string, mode?: BusyMode_Value): Input =>
  act({ $case: "say", value: { text, mode, attachments: [], unattended: false } });

function firstWord(text: string): [word: string, rest: string] {
  const [word = ""] = text.split(/\s/, 1);
  return [word.toLowerCase(), text.slice(word.length).trim()];
}

function oneOf<Word extends string>(command: string, text: string, words: readonly Word[]): Word {
  const word = words.find((candidate) => candidate === text.toLowerCase());
  if (word === undefined) throw new BatonError("invalid", `/${command} takes one of: ${words.join(", ")}.`);
  return word;
}

function position(text = ""): number {
  if (!/^[1-9]\d{0,8}$/.test(text)) {
    throw new BatonError("invalid", `There is no position ${text}: the queue is numbered from 1. /queue lists it.`);
  }
  return Number(text);
}

const at = (text?: string): QueueTarget => ({ itemId: "", position: position(text) });

const queueUsages = new Map([
  ["add", "/queue add TEXT"],
  ["edit", "/queue edit N TEXT"],
  ["rm", "/queue rm N"],
  ["move", "/queue move FROM TO"],
]);

function parseQueue(text: string): Input {
  const [word, rest] = firstWord(text);
  const [, first, tail = ""] = /^(-?\d+)(?:\s+(.*))?$/s.exec(rest) ?? [];
  if (!rest && (word === "" || word === "list")) return act({ $case: "queueList", value: {} });
  if (!rest && word === "clear") return act({ $case: "queueClear", value: {} });
  if (!rest && word === "resume") return act({ $case: "queueResume", value: {} });
  if (word === "add" && rest) return say(rest, "queue");
  if (word === "rm" && first && !tail) return act({ $case: "queueRemove", value: at(first) });
  if (word === "edit" && first && tail) return act({ $case: "queueEdit", value: { target: at(first), text: tail } });
  if (word === "move" && first && /^-?\d+$/.test(tail)) {
    return act({ $case: "queueMove", value: { target: at(first), to: position(tail) } });
  }
  // A subcommand such as `rm` followed only by numbers is a mistyped command, not a prompt to queue.
  const usage = queueUsages.get(word);
  return usage && /^[-\d\s]*$/.test(rest) ? { reply: `Usage: ${usage}` } : say(text, "queue");
}

function parsePermissions(text: string): Input {
  const [word, rule] = firstWord(text);
  if (!word) return { show: "permissions" };
  if (word === "allow" && rule) return update({ allow: [rule] });
  if (word === "deny" && rule) return update({ deny: [rule] });
  if (word === "forget" && rule) return act({ $case: "forgetRule", value: rule });
  return update({ permissions: oneOf("permissions", text, permissionLevels) });
}

function answer(decision: "once" | "session" | "always" | "deny", why = ""): Input {
  return act({ $case: "answer", value: { callId: "", decision, why, replies: [] } });
}

/** Answers are separated by `|` or a new line; the coordinator turns numbers into options. */
function parseAnswer(text: string): Input {
  if (!text) return { reply: "Usage: /answer ANSWER, with | between the answers to several questions" };
  const replies = text.split(/[|\n]/).map((part) => ({ values: [part.trim()] }));
  return act({ $case: "answer", value: { callId: "", decision: "reply", why: text, replies } });
}

/** A turn's number, if one is given, and the flags. */
function turnAndFlags(text: string, allowed: readonly string[]): { turn?: number; flags: string[] } | undefined {
  const words = text.toLowerCase().split(/\s+/).filter(Boolean);
  const numbers = words.filter((word) => /^\d{1,9}$/.test(word));
  // Phones turn two hyphens into a dash.
  const flags = words.filter((word) => !numbers.includes(word)).map((word) => word.replace(/^(--|[—–])/, ""));
  if (numbers.length > 1 || !flags.every((flag) => allowed.includes(flag))) return undefined;
  return { turn: numbers.length > 0 ? Number(numbers[0]) : undefined, flags };
}

const rewindArgs = "[N | --undo] [--files | --conversation] [--yes]";

function parseRewind(text: string): Input {
  const { turn, flags } = turnAndFlags(text, ["undo", "files", "conversation", "yes"]) ?? {};
  const [scope = "both", other] = (["files", "conversation"] as const).filter((word) => flags?.includes(word));
  if (!flags || other) return { reply: `Usage: /rewind ${rewindArgs}` };
  const [undo, confirmed] = [flags.includes("undo"), flags.includes("yes")];
  return act({ $case: "rewind", value: { turn, scope, undo, confirmed, before: false, basis: 0 } });
}

function parseFork(text: string): Input {
  const { turn, flags } = turnAndFlags(text, ["yes"]) ?? {};
  if (!flags) return { reply: "Usage: /fork [N] [--yes]" };
  return act({ $case: "fork", value: { turn, copyDirectory: flags.length > 0 } });
}

const psArgs = "[ID | kill ID]";

function parsePs(text: string): Input {
  const [word, rest] = firstWord(text);
  const end = word === "kill";
  if (end ? !/^\w+$/.test(rest) : rest) return { reply: `Usage: /ps ${psArgs}` };
  return act({ $case: "processes", value: { id: end ? rest.toLowerCase() : word, end } });
}

function bare(name: string, about: string, input: () => Input): SlashCommand {
  const parse = (rest: string): Input => {
    if (rest) throw new BatonError("invalid", `/${name} takes nothing after it.`);
    return input();
  };
  return { name, args: "", about, parse };
}

const busyModes = Object.values(BusyMode_Value);

export const slashCommands: readonly SlashCommand[] = [
  {
    name: "queue",
    args: "TEXT | list | edit N TEXT | rm N | move A B | clear | resume",
    about: "Run a prompt after this turn, or manage the queue (/q for short)",
    words: ["list", "add", "edit", "rm", "move", "clear", "resume"],
    parse: parseQueue,
  },
  {
    name: "steer",
    args: "TEXT",
    about: "Tell the agent something after its current tool calls",
    parse: (rest) => (rest ? say(rest, "steer") : { reply: "Usage: /steer TEXT" }),
  },
  {
    name: "busy",
    args: "[interrupt | queue | steer | status]",
    about: "Choose what a plain message does during a turn",
    words: [...busyModes, "status"],
    parse: (rest) => {
      const word = oneOf("busy", rest || "status", [...busyModes, "status"]);
      return word === "status" ? { show: "busy" } : update({ busyMode: word });
    },
  },
  // Whatever follows /stop, the user wants the agent to stop.
  {
    name: "stop",
    args: "",
    about: "End the turn",
    parse: () => act({ $case: "stop", value: { turn: 0, itemId: "" } }),
  },
  {
    name: "approve",
    args: "[session | always]",
    about: "Allow the call that is waiting",
    words: ["session", "always"],
    parse: (rest) => answer(oneOf("approve", rest || "once", ["once", "session", "always"])),
  },
  { name: "deny", args: "[WHY]", about: "Refuse the call that is waiting", parse: (rest) => answer("deny", rest) },
  { name: "answer", args: "ANSWER [| ANSWER]", about: "Answer the agent's questions", parse: parseAnswer },
  bare("continue", "Go on after a turn that was cut short", () => say("Continue.", "steer")),
  {
    name: "move",
    args: "NODE [--yes]",
    about: "Hand the session to another node",
    parse: (rest) => {
      const [, node, consent] = /^(\S+)(\s+--yes)?$/.exec(rest) ?? [];
      if (!node) return { reply: "Usage: /move NODE" };
      return act({ $case: "move", value: { node, copyDirectory: consent !== undefined } });
    },
  },
  {
    name: "agent",
    args: "[NAME [PROVIDER/MODEL]]",
    about: "Show or change the agent",
    parse: (rest) => {
      const [agent, model, extra] = rest.split(/\s+/);
      if (extra) return { reply: "Usage: /agent NAME [PROVIDER/MODEL]" };
      return agent ? update({ agent, model }) : { show: "agent" };
    },
  },
  {
    name: "fallback",
    args: "[AGENT | PROVIDER/MODEL]… | none",
    about: "Show or change what takes a turn over when the agent fails",
    parse: (rest) => (rest ? update({ fallback: rest.split(/[\s,]+/) }) : { show: "agent" }),
  },
  {
    name: "model",
    args: "[PROVIDER/MODEL]",
    about: "Show or change the model",
    parse: (rest) => (rest ? update({ model: rest }) : { show: "model" }),
  },
  {
    name: "effort",
    args: "[LEVEL]",
    about: "Show or change how hard the model reasons",
    words: [...efforts, "default"],
    parse: (rest) => (rest ? update({ effort: rest }) : { show: "effort" }),
  },
  {
    name: "secret",
    args: "[NAME… | none]",
    about: "Show or add the secrets that commands get",
    words: ["none"],
    parse: (rest) => (rest ? update({ secrets: rest.split(/[\s,]+/) }) : { show: "secret" }),
  },
  {
    name: "permissions",
    args: "[LEVEL | allow RULE | deny RULE | forget RULE]",
    about: "Show or change what the agent may do unasked",
    words: [...permissionLevels, "allow", "deny", "forget"],
    parse: parsePermissions,
  },
  {
    name: "title",
    args: "[TEXT]",
    about: "Show or change the title",
    parse: (rest) => (rest ? update({ title: rest }) : { show: "title" }),
  },
  {
    name: "rewind",
    args: rewindArgs,
    about: "Return the conversation and the files to the end of turn N, or take the last turn back",
    words: ["--undo", "--files", "--conversation"],
    parse: parseRewind,
  },
  {
    name: "fork",
    args: "[N] [--yes]",
    about: "Go on in a copy of this session, from the end of turn N",
    parse: parseFork,
  },
  {
    name: "ps",
    args: psArgs,
    about: "List the background commands, show the output of one, or end it",
    words: ["kill"],
    parse: parsePs,
  },
  bare("compact", "Summarise the conversation to free context", () => act({ $case: "compact", value: {} })),
  bare("snapshot", "Save the session to a file on its local node", () => act({ $case: "snapshot", value: {} })),
  bare("checkpoint", "Store the files now, if they may have changed", () => act({ $case: "checkpoint", value: {} })),
  bare("pr", "Push the work, and open or update its pull request", () =>
    act({ $case: "pullRequest", value: { secret: "" } }),
  ),
  bare("usage", "Show tokens and cost", () => ({ show: "usage" })),
  bare("new", "Start a new session with the same settings", () => act({ $case: "newSession", value: {} })),
  { name: "help", args: "", about: "List these commands", parse: () => ({ reply: help() }) },
];

function help(): string {
  return slashCommands.map(({ name, args, about }) => `${`/${name} ${args}`.trim()}\n    ${about}`).join("\n");
}

/** What decides whether a command that Baton lacks is meant for the agent. */
export type AgentOf = Pick<Session, "agentCommands"> & { settings?: { agent: string } };

function commandIn(text: string): { name: string; rest: string; command?: SlashCommand } | undefined {
  const [word, rest] = firstWord(text.trim());
  if (!/^\/[a-z]+$/.test(word)) return undefined;
  const name = word === "/q" ? "queue" : word.slice(1);
  return { name, rest, command: slashCommands.find((candidate) => candidate.name === name) };
}

export function isUnknownCommand(text: string): boolean {
  const found = commandIn(text);
  return found !== undefined && !found.command;
}

/** The commands of a session's outside agent, less those whose names Baton has taken. */
export function agentCommandsOf(session: AgentOf | undefined): AgentCommand[] {
  return session?.agentCommands.filter(({ name }) => !commandIn(`/${name}`)?.command) ?? [];
}

/** Throws a `BatonError` that says what would be right. An outside agent's own command is a message to it. */
export function parseInput(text: string, session?: AgentOf): Input {
  const found = commandIn(text);
  if (!found) return say(text);
  const { name, rest, command } = found;
  if (command) return command.parse(rest);
  const offered = agentCommandsOf(session).map((each) => each.name.toLowerCase());
  // An agent lists its commands only once it has started.
  const mayOffer = isOutsideAgent(session?.settings?.agent) && session.agentCommands.length === 0;
  if (mayOffer || offered.includes(name)) return say(text);
  const hint = didYouMean(
    name,
    [...slashCommands.map((candidate) => candidate.name), ...offered],
    (guess) => `/${guess}`,
  );
  throw new BatonError(
    "invalid",
    `There is no command /${name.slice(0, 39)}.${hint} To send it as a prompt, put "/queue add" before it.`,
  );
}
