// Each tab stores its drafts under its own id, so that none overwrites another's. A closed tab's are taken over.
import { useEffect } from "react";
import { create } from "zustand";
import { store, storedKeys } from "./storage.ts";

export interface Draft {
  text: string;
  files: File[];
  /** The reply to a command, or why a send failed. */
  note?: { text: string; failed: boolean };
}

/** The draft of the session that doesn't exist yet. */
export const newChat = "new";

const prefix = "baton.draft.";
/** When a tab with drafts was unloaded. For a while it may be reloading, and not closed. */
const unloadedKey = (tab: string): string => `baton.unloaded.${tab}`;
const maxReloadMs = 5000;
const tabId = crypto.getRandomValues(new Uint32Array(2)).join("-");
const useDrafts = create<Record<string, Draft>>(() => ({}));
const emptyDraft: Draft = { text: "", files: [] };

export const draftOf = (id: string): Draft => useDrafts.getState()[id] ?? emptyDraft;

export function changeDraft(id: string, change: Partial<Draft>): void {
  const draft = { ...draftOf(id), ...change };
  useDrafts.setState({ [id]: draft });
  if (draft.text) store(`${prefix}${id}.${tabId}`, draft.text);
  else localStorage.removeItem(`${prefix}${id}.${tabId}`);
}

export const noteInDraft = (id: string, text: string, failed = false): void =>
  changeDraft(id, { note: { text, failed } });

/** Puts a message that was not sent back, ahead of whatever has been typed since. */
export function restoreDraft(id: string, { text, files }: Draft, failure?: string): void {
  const typed = draftOf(id);
  changeDraft(id, { text: [text, typed.text].filter(Boolean).join("\n"), files: [...files, ...typed.files] });
  if (failure) noteInDraft(id, failure, true);
}

interface StoredDraft {
  key: string;
  id: string;
  tab: string;
}

function storedDrafts(): StoredDraft[] {
  return storedKeys(prefix).map((key) => {
    const [id = "", tab = ""] = key.slice(prefix.length).split(".");
    return { key, id, tab };
  });
}

function takeOver({ key, id, tab }: StoredDraft): void {
  const text = localStorage.getItem(key) ?? "";
  localStorage.removeItem(key);
  localStorage.removeItem(unloadedKey(tab));
  if (text !== draftOf(id).text) restoreDraft(id, { text, files: [] });
}

function mayBeReloading({ tab }: StoredDraft): boolean {
  return Math.abs(Date.now() - Number(localStorage.getItem(unloadedKey(tab)))) < maxReloadMs;
}

async function takeOverFromClosedTabs(sessionId: string, signal: AbortSignal): Promise<void> {
  const { held = [] } = await navigator.locks.query();
  if (signal.aborted) return;
  const openTabs = [tabId, ...held.map(({ name }) => name)];
  const left = storedDrafts().filter(({ id, tab }) => id === sessionId && !openTabs.includes(tab));
  if (left.some(mayBeReloading)) setTimeout(takeOverFromClosedTabs, 1000, sessionId, signal);
  else left.forEach(takeOver);
}

/** Also takes over what closed tabs had typed here. */
export function useDraft(id: string): Draft {
  useEffect(() => {
    const shown = new AbortController();
    void takeOverFromClosedTabs(id, shown.signal);
    return (): void => shown.abort();
  }, [id]);
  return useDrafts((drafts) => drafts[id]) ?? emptyDraft;
}

/** Marks this tab as open, and takes up what was typed in it before a reload. */
export function resumeDrafts(): void {
  // The browser releases a lock when its tab closes or crashes.
  void navigator.locks.request(tabId, () => new Promise(() => {}));
  // A duplicated tab starts with a copy of this storage, so the id is new at each load, and only the drafts carry over.
  const beforeReload = sessionStorage.getItem("baton.tab");
  store("baton.tab", tabId, sessionStorage);
  for (const draft of storedDrafts()) if (draft.tab === beforeReload) takeOver(draft);
  addEventListener("pagehide", () => {
    if (storedDrafts().some(({ tab }) => tab === tabId)) store(unloadedKey(tabId), String(Date.now()));
  });
}
