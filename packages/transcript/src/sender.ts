import type { Session } from "@baton/protocol";

/** Who sent a message, where more than one person could have. Otherwise empty. */
export function senderToShow({ sender = "" }: { sender?: string | undefined }, session: Session | undefined): string {
  return session && (session.shares.length > 0 || sender !== session.owner) ? sender : "";
}
