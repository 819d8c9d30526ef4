import { type AgentChoice, describeCost, type EventBody, ModelError, type Settings } from "@baton/protocol";
import type { Conversation } from "../log/conversation.ts";
import { endWithoutWinner, startAttempts } from "./attempts.ts";
import { conclude } from "./conclude.ts";
import { done, failure, notice, timedOut } from "./endings.ts";
import { choiceOf, fallBack } from "./fallback.ts";
import type { Host } from "./host.ts";
import { runCalls } from "./run-calls.ts";
import { reportAwaited, sleepUntilWoken } from "./wake.ts";

/** The records that end the turn, if it should end before another round. */
export function endingOf(
  { answered, breaker, rounds, usage }: Conversation,
  settings: Settings,
): EventBody[] | undefined {
  if (answered) return done("completed");
  if (breaker.tripped) return done("circuit_breaker");
  if (rounds >= settings.maxRounds) return done("max_rounds");
  if (settings.maxCostUsd === 0) return undefined;
  if (usage.costUsd === undefined) {
    return failure(
      "max_cost",
      "The session has a cost limit, but its cost is unknown. Give the model's `prices` in config.yaml.",
    );
  }
  if (usage.costUsd < settings.maxCostUsd) return undefined;
  const spent = `The session has cost ${describeCost(usage.costUsd)}, and its limit is ${describeCost(settings.maxCostUsd)}.`;
  return failure("max_cost", `${spent} Pass a higher --max-cost to go on.`);
}

/** `/compact`, `/snapshot`, `/checkpoint` and `/pr`, which are done between rounds or between turns. */
export async function runErrands(host: Host): Promise<void> {
  const { inbox, log } = host;
  log.append(...host.takeNews());
  log.checkpointIfWanted();
  const compactions = inbox.takeErrands("compact");
  if (compactions.length > 0) await host.agent(choiceOf(host)).compact(host);
  log.markHandled(compactions);
  const snapshots = inbox.takeErrands("snapshot");
  if (snapshots.length > 0) await host.saveSnapshot();
  log.markHandled(snapshots);
  const pushes = inbox.takeErrands("pullRequest");
  const problem = pushes.length > 0 && (await host.publish());
  if (problem) log.append(notice("pull_request", problem));
  log.markHandled(pushes);
}

async function deliverMessages({ inbox, log }: Host): Promise<void> {
  const messages = inbox.takeMessages();
  if (messages.length === 0) return;
  log.append(...messages.map((message) => ({ type: "user_message" as const, ...message })));
  await log.commit();
}

/** Returns the turn's ending, unless it can go on. */
async function recover(host: Host, choice: AgentChoice, error: ModelError): Promise<EventBody[] | undefined> {
  // If this node is cut off, the failure says nothing about the model. The request is repeated once the node is back.
  if ((error.code === "model_unavailable" || error.code === "agent_failed") && host.isCutOff()) {
    await host.confirmLease();
    return undefined;
  }
  // The relay refuses a session that is past a budget. That session is to wait, and ask again when it is next held.
  await host.refreshInbox();
  if (host.inbox.handOff) return undefined;
  const handOver = fallBack(host, choice, error);
  if (!handOver) return failure(error.code, error.message);
  host.log.append(handOver);
  return undefined;
}

async function askAgent(host: Host): Promise<EventBody[] | undefined> {
  const { conversation, inbox, log } = host;
  if (conversation.unshown.length > 0) {
    log.append({
      type: "context",
      subject: "attachments",
      text: await host.showAttachments(conversation.unshown),
      durationMs: 0,
    });
  }
  const choice = choiceOf(host);
  try {
    await host.agent(choice).advance(host);
  } catch (error) {
    if (error instanceof ModelError) return recover(host, choice, error);
    if (!inbox.stopSignal.aborted) throw error;
  }
  return undefined;
}

/** Takes the turn one step on, between rounds. Returns its ending, if it has come to one. */
async function step(host: Host): Promise<EventBody[] | "hand_off" | undefined> {
  const { conversation, inbox } = host;
  const { attempts } = conversation.outcome;
  if (inbox.stopped) return inbox.timedOut ? failure(timedOut.code, timedOut.message) : done("stopped");
  if (attempts?.length) return endWithoutWinner(host, attempts);
  reportAwaited(host);
  if (conversation.answered) {
    if (inbox.hurried) return "hand_off";
    return conversation.wakes.awaited.size > 0 ? sleepUntilWoken(host) : conclude(host);
  }
  const ending = endingOf(conversation, inbox.settings);
  if (ending || inbox.handOff) return ending ?? "hand_off";
  return attempts ? void startAttempts(host) : askAgent(host);
}

/** Runs the open turn from wherever its log ends, until it is done or is to be handed off. */
export async function runTurn(host: Host): Promise<"done" | "hand_off"> {
  const { conversation, inbox, log } = host;
  for (;;) {
    await runCalls(host);
    const midRound = conversation.open.all.length > 0;
    if (midRound && inbox.stopped) continue;
    if (midRound) return "hand_off";
    await runErrands(host);
    if (!inbox.stopped) await deliverMessages(host);

    const ending = await step(host);
    if (ending === "hand_off") return ending;
    if (ending && (await log.finish(...ending))) return "done";
  }
}
