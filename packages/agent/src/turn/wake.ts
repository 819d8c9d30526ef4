// An agent may ask to be woken when a background command ends. Its turn then stays open, and asks the model nothing.
import { counted } from "@baton/protocol";
import { notice } from "./endings.ts";
import type { Host } from "./host.ts";

/** Tells the agent of each awaited command that has ended, or was lost with its node. Call it between rounds. */
export function reportAwaited({ conversation, toolbox, log }: Host): void {
  for (const id of conversation.wakes.awaited) {
    const command = toolbox.findBackground?.(id);
    const text = command
      ? command.takeReport()
      : `The background command ${id} was lost, because its node stopped or the session moved. It may not have finished.`;
    // The report may speak of files that the command wrote, so they are stored with it.
    if (text) log.appendWithFiles([{ type: "context", subject: "feedback", text, durationMs: 0, wakeOff: id }]);
  }
}

/** Resolves when an awaited command has ended, or the inbox has something for the turn. */
export async function sleepUntilWoken({ conversation, toolbox, inbox, log }: Host): Promise<undefined> {
  const ids = [...conversation.wakes.awaited];
  const woken = Promise.race([inbox.changed(), ...ids.map((id) => toolbox.findBackground?.(id)?.ended)]);
  if (!conversation.wakes.isAnnounced) {
    log.append(notice("asleep", `Waiting for ${counted(ids.length, "background command")} to end: ${ids.join(", ")}.`));
  }
  await log.commit();
  // What came before `changed()` was asked for would otherwise wait for the command.
  if (!inbox.hasInput && !inbox.wantsCheckpoint) await woken;
}
