import { type Client, connectFromPage } from "@baton/client/browser";
import { hasCode, messageOf } from "@baton/protocol";
import { create } from "zustand";

export const client = connectFromPage(location.origin);

export const useToast = create<{ message?: string }>(() => ({}));

/** What to tell the user. A browser that is signed out reloads instead, into the sign-in page. */
export function explain(error: unknown): string {
  if (hasCode(error, "unauthenticated")) location.reload();
  return messageOf(error);
}

/** Resolves to nothing if the work fails, and says why. */
export async function attempt<Result>(work: Promise<Result>): Promise<Result | undefined> {
  try {
    return await work;
  } catch (error) {
    useToast.setState({ message: explain(error) });
    return undefined;
  }
}

/** Resolves to whether the coordinator took the action. Its effect arrives as an event, in every window alike. */
export async function act(sessionId: string, kind: Parameters<Client["act"]>[1]): Promise<boolean> {
  return (await attempt(client.act(sessionId, kind))) !== undefined;
}
