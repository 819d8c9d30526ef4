import type { Archive, Event, Firing } from "@baton/protocol";
import { ofType } from "../support/sessions.ts";

/** An acknowledged message, as its acknowledged edits have left it. */
export interface Sent {
  itemId: string;
  text: string;
  mode: "queue" | "steer" | "interrupt";
  removed: boolean;
}

export interface Watcher {
  after: number;
  events: Event[];
  failure?: string;
}

/** What a user did and saw. */
export interface Story {
  id: string;
  workspace: { kind: "scratch" | "fixed" | "portable"; node: string; dir: string };
  /** A fork's log is its source's up to this record. */
  inherited: number;
  /** Absent if a schedule started it. */
  sent?: Sent[];
  watchers: Watcher[];
  /** What the user appended to `notes` in their own directory. */
  ownLines: string[];
  /** The checksum of the files that make its workspace large, if it is. */
  bulk?: string;
}

/** A time for which something made no progress, though no fault was in effect. */
export interface Stall {
  what: string;
  startMs: number;
  forMs: number;
  /** The session or node, as the API last showed it. */
  view: object;
  /** The faults before it, and the state of the processes during it. */
  scene?: object;
}

/** A story, with what the cluster says of its session afterwards. */
export interface Account {
  story: Story;
  log: Archive;
  subagents: Archive[];
  /** The paths in its last checkpoint. */
  stored: string[];
  /** The user's own directory, if there is one. */
  home?: { made: string[]; notes: string };
}

/** All that is known of a run, gathered from outside the cluster. */
export interface Evidence {
  accounts: Account[];
  /** A token for each time that a command began. */
  marks: string[];
  /** Requests that a strict provider would have refused. */
  refusals: string[];
  /** Processes that ended with no fault aimed at them. */
  crashes: string[];
  /** The answers to appends that were sent under a past epoch. */
  staleWrites: string[];
  /** Calls that a node started after its session had gone on elsewhere. Only the simulator can see them. */
  lateStarts: string[];
  stalls: Stall[];
  /** Of the one schedule. */
  firings: Firing[];
  /** Where the provider's key was found, outside the coordinators' homes. */
  keyFoundIn: string[];
  /** Requests made without the right to, and the codes of their answers. */
  trespasses: { what: string; code: string; expected: string }[];
}

export interface Outcome {
  evidence: Evidence;
  /** The kind of each fault. */
  faults: string[];
  /** How many of them hit a whole part, and not one message. */
  outages: number;
  /** The kind of each action that the cluster acknowledged. */
  actions: string[];
}

export const logsOf = ({ log, subagents }: Account) => [log, ...subagents];

/** The calls in a log that leave a file named by their token. */
export function effectsOf({ records }: Archive) {
  const starts = new Map(ofType(records, "call_started").map((record) => [record.callId, record]));
  const results = new Map(ofType(records, "tool_result").map((record) => [record.callId, record]));
  return ofType(records, "tool_use_start").flatMap(({ seq, callId, name, input }) => {
    const [, token] = /made\/(t\d+)/.exec(JSON.stringify(input)) ?? [];
    const result = results.get(callId);
    const isCommand = name === "bash";
    // An interrupt sends a command to the background, which is a success before its end.
    const finished = result?.status === "success" && (!isCommand || /^finished$/m.test(result.output));
    return token ? [{ seq, token, isCommand, finished, start: starts.get(callId), result }] : [];
  });
}

/** Called once for each thing looked at, with what to report if it doesn't hold. */
export type Demand = (holds: unknown, breach: string) => void;
export type Check = (evidence: Evidence, demand: Demand) => void;

export const at = ({ sessionId, seq }: Event) => `${sessionId}#${seq}`;
