import type { Event } from "@baton/protocol";

/** The background commands whose end the open turn waits for. */
export class Wakes {
  readonly awaited = new Set<string>();
  /** Since the last reply, the user has been told that the turn waits. */
  isAnnounced = false;

  apply(record: Event): void {
    if ("wakeOn" in record && record.wakeOn) this.awaited.add(record.wakeOn);
    if ("wakeOff" in record && record.wakeOff) this.awaited.delete(record.wakeOff);
    if (record.type === "notice" && record.code === "asleep") this.isAnnounced = true;
    if (record.type === "assistant_message") this.isAnnounced = false;
    if (record.type === "done") this.awaited.clear();
  }
}
