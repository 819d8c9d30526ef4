import { Conversation, type Host, Inbox, runTurn } from "@baton/agent";
import {
  Control,
  decodeEvents,
  type Event,
  type EventBody,
  encodeEvents,
  type InboxItem,
  type Model,
  ModelError,
  type ModelRequest,
  noUsage,
  ToolResult,
  UserMessage,
} from "@baton/protocol";
import { systemClock, systemRandom } from "@baton/runtime";
import fc from "fast-check";
import { expect, test } from "vitest";
import { builtinAgent } from "../../services/executor/src/agents/builtin/driver.ts";
import { useModel, wires } from "../support/model/model-client.ts";
import { ofType } from "../support/sessions.ts";

const provider = useModel();

const call = fc.constantFrom("effect", "silent", "read", "ask", "deny", "broken", "ask_user", "spawn_subagent");
const reply = fc.record({
  text: fc.constantFrom("Words", " ", ""),
  thinking: fc.constantFrom("", "Hm"),
  calls: fc.array(call, { maxLength: 3 }),
  overflows: fc.integer({ min: 0, max: 7 }).map((n) => n === 7),
});
const input = fc.constantFrom("steer", "interrupt", "interrupt", "compact", "stop");
/** What the model replies, and what the user sends at which of the loop's waits. */
const plot = fc.record({
  replies: fc.array(reply, { minLength: 1, maxLength: 4 }),
  inputs: fc.array(fc.record({ atWait: fc.nat(12), input }), { maxLength: 3 }),
  approves: fc.boolean(),
});
type Plot = typeof plot extends fc.Arbitrary<infer Value> ? Value : never;

const inputs: Record<string, Record<string, unknown>> = {
  ask_user: { questions: [{ text: "Which?" }] },
  spawn_subagent: { prompt: "Help" },
};

/** One holder's run: the real loop, with the rest of the world played from a plot. */
class Holder {
  readonly records: Event[] = [];
  /** The `call_started` record that was last committed, each time that a call with side effects ran. */
  readonly ran: (Event | undefined)[] = [];
  readonly requests: ModelRequest["messages"][] = [];
  readonly #conversation = new Conversation();
  readonly #control = Control.create({ settings: { permissions: "ask", maxRounds: 25 } });
  readonly #inbox = new Inbox({ ...this.#control });
  #committed = 0;
  #waits = 0;
  #overflowed = false;

  constructor(
    readonly plot: Plot,
    readonly epoch: number,
    log: readonly EventBody[],
  ) {
    this.#append(...log);
    this.#committed = log.length;
    // The inbox keeps what cut a reply short until it is delivered.
    const last = this.records.findLast(({ type }) => type === "assistant_message" || type === "user_message");
    if (last?.type === "assistant_message" && last.finishReason === "interrupted") this.#send("interrupt");
  }

  async run() {
    const model: Model = {
      name: "p/test",
      contextWindow: async () => 100_000,
      reply: (request) => this.#reply(request),
    };
    const unused = () => Promise.reject(new Error("No plot has attachments or snapshots"));
    const append = (...bodies: EventBody[]) => this.#append(...bodies);
    await runTurn({
      sessionId: "s",
      isSubagent: false,
      conversation: this.#conversation,
      inbox: this.#inbox,
      loadImage: unused,
      storeImage: unused,
      showAttachments: unused,
      saveSnapshot: unused,
      log: {
        append,
        appendWithFiles: (bodies) => append(...bodies),
        appendWithMemory: append,
        commit: () => this.#commit(),
        finish: async (...bodies) => Boolean(append(...bodies)),
        markHandled: () => {},
        checkpointIfWanted: () => {},
      },
      toolbox: { specs: [], judge: async (name) => this.#judge(name) },
      clock: systemClock,
      random: systemRandom,
      agent: () => builtinAgent(model),
      emit: () => {},
      isCutOff: () => false,
      takeNews: () => [],
      refreshInbox: async () => {},
      confirmLease: () => this.#wait(),
    });
    return this;
  }

  #append(...bodies: EventBody[]) {
    for (const body of bodies) {
      const envelope = { sessionId: "s", seq: this.records.length + 1, atMs: 0, turn: 1 };
      const record = { node: `node-${this.epoch}`, epoch: this.epoch, ...body, ...envelope };
      this.records.push(record);
      this.#conversation.apply(record);
    }
    return this.records.length;
  }

  #put(id: string, kind: InboxItem["kind"]) {
    if (this.#control.items.some((item) => item.id === id)) return;
    this.#control.items = [...this.#control.items, { id, kind }];
    this.#inbox.update({ ...this.#control, version: ++this.#control.version });
  }

  #send(input: Plot["inputs"][number]["input"]) {
    const id = `${this.epoch} ${this.#control.version}`;
    if (input === "stop" || input === "compact") this.#put(id, { $case: input, value: {} });
    else this.#put(id, { $case: "message", value: UserMessage.create({ text: input, kind: input, itemId: id }) });
  }

  async #wait() {
    const now = this.#waits++;
    for (const { atWait, input } of this.plot.inputs) if (atWait === now) this.#send(input);
  }

  /** People and subagents answer what has been committed, perhaps just as the user sends something else. */
  async #commit() {
    this.#committed = this.records.length;
    for (const { use, approval, asked, spawned } of this.#conversation.open.all) {
      const { callId } = use;
      const decision = !this.plot.approves ? "deny" : asked ? "reply" : "once";
      if (approval || asked) this.#put(callId, { $case: "answer", value: { callId, decision, why: "", replies: [] } });
      if (spawned) this.#put(callId, { $case: "subagentResult", value: ToolResult.create({ callId, output: "Ok" }) });
    }
    await this.#wait();
  }

  #judge(name: string): Awaited<ReturnType<Host["toolbox"]["judge"]>> {
    if (name === "deny") return { verdict: "deny", message: "Not allowed." };
    const hasSideEffects = name !== "read";
    const run = async () => {
      if (hasSideEffects) this.ran.push(ofType(this.records.slice(0, this.#committed), "call_started").at(-1));
      await this.#wait();
      return { status: "success" as const, output: name === "silent" ? "" : "Output" };
    };
    return { verdict: name === "ask" ? "ask" : "allow", hasSideEffects, summary: name, rules: [], run };
  }

  async #reply({ messages, tools, signal, onText }: ModelRequest) {
    const said = { text: "The end", thinking: "", opaque: "", finishReason: "stop", cutOff: false, usage: noUsage };
    this.requests.push(messages);
    if (tools.length === 0) return { ...said, calls: [] };
    const planned = this.plot.replies[ofType(this.records, "assistant_message").length];
    const { text, thinking, calls = [], overflows = false } = { ...said, ...planned };
    this.#overflowed = overflows && !this.#overflowed;
    if (this.#overflowed) throw new ModelError("context_overflow", "Too long.");
    onText(text);
    await this.#wait();
    signal.throwIfAborted();
    const toCall = (name: string) => ({
      name,
      input: inputs[name] ?? {},
      problem: name === "broken" ? "Cut off." : "",
      opaque: "",
    });
    return { ...said, text, thinking, calls: calls.map(toCall) };
  }
}

const prompt: EventBody = { type: "user_message", ...UserMessage.create({ text: "Go" }) };

/** The first holder's run, and that of a second one for each place where the first could have been lost. */
async function everyRecovery(plot: Plot) {
  const first = await new Holder(plot, 1, [prompt]).run();
  const stored = decodeEvents(encodeEvents(first.records));
  const prefixes = stored.slice(1).map((_, index) => stored.slice(0, index + 1));
  const later = await Promise.all(prefixes.map((log) => new Holder({ ...plot, inputs: [] }, 2, log).run()));
  return [first, ...later];
}

const quiet = { text: "", thinking: "", overflows: false };
const interruptedAsSubagentEnds: Plot = {
  replies: [0, 1].map(() => ({ ...quiet, calls: ["spawn_subagent"] })),
  inputs: [{ atWait: 1, input: "interrupt" }],
  approves: true,
};

test("from every prefix of a log the turn ends, each call gets one result, and no started call starts again", async () => {
  const property = fc.asyncProperty(plot, async (plot) => {
    for (const { records, ran, epoch } of await everyRecovery(plot)) {
      const ids = (type: "tool_use_start" | "tool_result" | "call_started") =>
        ofType(records, type).map(({ callId }) => callId);
      expect(records.at(-1)?.type).toBe("done");
      expect(ids("tool_result").sort()).toEqual(ids("tool_use_start").sort());
      expect(ids("call_started")).toEqual([...new Set(ids("call_started"))]);
      expect(ran.map((start) => start?.epoch)).toEqual(ran.map(() => epoch));
      expect(new Set(ran).size).toBe(ran.length);
      for (const { callId, status, epoch: endedIn } of ofType(records, "tool_result")) {
        const start = ofType(records, "call_started").find((record) => record.callId === callId);
        expect(status === "unknown").toBe(start !== undefined && start.epoch !== endedIn);
      }
    }
  });
  await fc.assert(property, { numRuns: 200, examples: [[interruptedAsSubagentEnds]] });
});

test("from every prefix of a log, a strict provider accepts every request, on every wire", async () => {
  const clients = wires.map((wire) => provider.connect(wire));
  const property = fc.asyncProperty(plot, async (plot) => {
    const requests = (await everyRecovery(plot)).flatMap((holder) => holder.requests);
    // Most differ only in the ids of their calls.
    const shapeOf = (messages: unknown) => JSON.stringify(messages).replace(/"callId":"\w+"/g, "");
    for (const messages of new Map(requests.map((messages) => [shapeOf(messages), messages])).values())
      await Promise.all(clients.map((client) => client.ask([...messages])));
  });
  await fc.assert(property, { numRuns: 30 });
});
