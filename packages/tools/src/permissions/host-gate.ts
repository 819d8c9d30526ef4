import { denialBy, limits, netRule, type Supervisor } from "@baton/protocol";
import { authorityOf, type Destination, type HostJudge, Refusal } from "../network/dial.ts";
import type { Supervision } from "../tool.ts";
import { decide, denyRulesOf, type PermissionContext } from "./decide.ts";
import { allowsHost } from "./hosts.ts";

/** A running call, through which the session's user can be asked. */
interface Call {
  supervisor: Supervisor;
  ended: AbortController;
  /** By `host:port`. An answer holds until the call ends. */
  answers: Map<string, boolean>;
  refusals: Set<string>;
  waitedMs: number;
  waitingSinceMs?: number;
}

/** Judges the connections of one session's confined processes. */
export class HostGate implements HostJudge {
  /** As of the session's latest call. A background command is judged by these. */
  permissions: PermissionContext;
  /** Lists of hosts that need no rule: the node's owner's, and those of an outside agent. */
  readonly openHosts = new Set<readonly string[]>();
  /** An outside agent may run several at once. A question goes to the newest. */
  #calls: Call[] = [];
  /** A call has one question at a time, and an answer may settle those behind it. */
  #questions: Promise<unknown> = Promise.resolve();

  constructor(permissions: PermissionContext) {
    this.permissions = permissions;
  }

  supervise(supervisor: Supervisor): Supervision {
    const call: Call = {
      supervisor,
      ended: new AbortController(),
      answers: new Map(),
      refusals: new Set(),
      waitedMs: 0,
    };
    this.#calls.push(call);
    return {
      refusals: call.refusals,
      waitedMs: (): number => call.waitedMs + performance.now() - (call.waitingSinceMs ?? performance.now()),
      [Symbol.dispose]: (): void => {
        call.ended.abort();
        this.#refresh();
        this.#calls = this.#calls.filter((other) => other !== call);
      },
    };
  }

  checkDenied({ host, port }: Destination): void {
    const rule = denyRulesOf(this.#refresh()).findForHost(host, port);
    if (rule) throw this.#refusal(`${authorityOf({ host, port })}: ${denialBy(rule)}`);
  }

  async admit(destination: Destination, name?: string): Promise<void> {
    this.checkDenied(destination);
    const isOpen = (host: string): boolean =>
      [...this.openHosts].flat().some((pattern) => allowsHost(pattern, { ...destination, host }));
    if (isOpen(destination.host) || (name && isOpen(name))) return;
    if (!(await this.#rulesToAskFor(destination))) return;
    const answer = this.#questions.then(() => this.#ask(destination, name));
    this.#questions = answer.catch(() => {});
    await answer;
  }

  /** Undefined if the connection needs no approval. */
  async #rulesToAskFor(destination: Destination): Promise<string[] | undefined> {
    const decision = await decide(netRule, { kind: "net", ...destination }, this.#refresh());
    if (decision.verdict === "deny") throw this.#refusal(`${authorityOf(destination)}: ${decision.message}`);
    return decision.verdict === "ask" && !this.#call?.answers.get(authorityOf(destination))
      ? decision.rules
      : undefined;
  }

  async #ask(destination: Destination, name: string | undefined): Promise<void> {
    const rules = await this.#rulesToAskFor(destination);
    if (!rules) return;
    const call = this.#call;
    const authority = authorityOf(destination);
    const subject = name ? `${authority}, the private address of ${name}` : authority;
    if (call && !call.answers.has(authority) && call.answers.size < limits.sandbox.maxQuestions) {
      call.waitingSinceMs = performance.now();
      const isApproved = await call.supervisor.ask({ summary: `Connect to ${subject}`, rules }, call.ended.signal);
      call.waitedMs += performance.now() - call.waitingSinceMs;
      call.waitingSinceMs = undefined;
      call.answers.set(authority, isApproved);
      if (isApproved) return;
    }
    const why = call ? "It was not approved." : "A command in the background can't ask.";
    throw this.#refusal(`${subject}: ${why}${rules[0] ? ` The rule ${rules[0]} would allow it.` : ""}`);
  }

  get #call(): Call | undefined {
    return this.#calls.at(-1);
  }

  #refresh(): PermissionContext {
    if (this.#call) this.permissions = { ...this.permissions, policy: this.#call.supervisor.policy() };
    return this.permissions;
  }

  #refusal(cause: string): Refusal {
    const message = `The sandbox refused a connection to ${cause}`;
    if (this.#call && this.#call.refusals.size < limits.sandbox.maxQuestions) this.#call.refusals.add(message);
    return new Refusal(message);
  }
}
