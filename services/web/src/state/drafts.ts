import { create } from "zustand";

export interface Draft {
  text: string;
  files: File[];
  /** The reply to a command, or why a send failed. */
  note?: { text: string; failed: boolean };
}

/** The draft of the session that doesn't exist yet. */
export const newChat = "new";

const useDrafts = create<Record<string, Draft>>(() => ({}));
const storageKey = (id: string): string => `baton.draft.${id}`;
const saved = (id: string): Draft => ({ text: localStorage.getItem(storageKey(id)) ?? "", files: [] });

export const draftOf = (id: string): Draft => useDrafts.getState()[id] ?? saved(id);

export const useDraft = (id: string): Draft => useDrafts((drafts) => drafts[id]) ?? saved(id);

export function changeDraft(id: string, change: Partial<Draft>): void {
  const draft = { ...draftOf(id), ...change };
  useDrafts.setState({ [id]: draft });
  try {
    if (draft.text) localStorage.setItem(storageKey(id), draft.text);
    else localStorage.removeItem(storageKey(id));
  } catch {
    // Text beyond the browser's quota can still be sent, though it won't survive a reload.
  }
}

/** Puts a message that was not sent back, ahead of whatever has been typed since. */
export function restoreDraft(id: string, { text, files }: Draft, failure?: string): void {
  const typed = draftOf(id);
  changeDraft(id, {
    text: [text, typed.text].filter(Boolean).join("\n"),
    files: [...files, ...typed.files],
    note: failure === undefined ? undefined : { text: failure, failed: true },
  });
}
