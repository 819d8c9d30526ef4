import type { Session } from "@baton/protocol";
import { useEffect, useRef, useState } from "react";
import { titleOf } from "./SessionMenu.tsx";

const bodyChars = 200;
/** A page that is not on HTTPS or localhost has no notifications. */
const permission = (): NotificationPermission => (isSecureContext && globalThis.Notification?.permission) || "denied";

/** The same in every tab, so that several tabs give one notification. */
const tagOf = ({ id, pending }: Session): string => `${id} ${pending[0]?.callId}`;

/** Through the service worker, since phones allow no other way. It also opens the session at a click. */
async function notify(fresh: readonly Session[], waiting: ReadonlySet<string>): Promise<void> {
  const worker = await navigator.serviceWorker.ready;
  for (const shown of await worker.getNotifications()) if (!waiting.has(shown.tag)) shown.close();
  for (const session of fresh) {
    const path = `/s/${session.id}`;
    if (document.hasFocus() && location.pathname === path) continue;
    const [call] = session.pending;
    const body = (call?.questions[0]?.text ?? `Approve: ${call?.summary}`).slice(0, bodyChars);
    await worker.showNotification(`${titleOf(session)} needs you`, { body, tag: tagOf(session), data: { path } });
  }
}

/**
 * Notifies of each call that begins to wait, and withdraws that once it is answered. Returns the function that asks for
 * permission, until the user has decided.
 */
export function useNotifications(needsYou: readonly Session[]): (() => Promise<void>) | undefined {
  const [allowed, setAllowed] = useState(permission);
  const known = useRef(new Set<string>());
  useEffect(() => {
    const before = known.current;
    known.current = new Set(needsYou.map(tagOf));
    // What was waiting before this page opened is no news.
    const fresh = needsYou.filter((each) => !before.has(tagOf(each)) && each.updatedAtMs > performance.timeOrigin);
    if (permission() === "granted" && (fresh.length > 0 || known.current.size < before.size))
      void notify(fresh, known.current);
  }, [needsYou]);
  return allowed === "default"
    ? async (): Promise<void> => setAllowed(await Notification.requestPermission())
    : undefined;
}
