// What has been sent and not yet acknowledged. It is stored with its key first, and all tabs share it.
import type { Action, CreateRequest, Loose } from "@baton/protocol";
import { del, get, set } from "idb-keyval";
import { create } from "zustand";
import { readJson, store, storedKeys } from "./storage.ts";

export interface Outgoing {
  /** Sending it again under this key has no second effect. */
  key: string;
  /** Until a new chat has its session, this is the key of `start`. */
  sessionId: string;
  start?: Loose<typeof CreateRequest>;
  /** As it was typed. */
  text: string;
  action: NonNullable<Action["kind"]>;
  files: { name: string; size: number }[];
  /** The session's newest record and its waiting messages when this was sent. None of them can be this one. */
  earlier: { head: number; itemIds: string[] };
  /** Gives the order. */
  atMs: number;
  /** Set once the cluster has it. It is then no longer stored. */
  itemId?: string;
}

const prefix = "baton.outbox.";

/** How long an accepted message waits to appear on the watch. It never does if another window removes it first. */
const lingerMs = 3000;

/** Files that were attached in this tab, by key. */
const attached = new Map<string, File[]>();

const inOrder = (entries: Outgoing[]): Outgoing[] => entries.sort((a, b) => a.atMs - b.atMs);

export const useOutbox = create<Outgoing[]>(() =>
  inOrder(storedKeys(prefix).flatMap((key) => readJson<Outgoing>(key) ?? [])),
);

function show(key: string, entry?: Outgoing): void {
  useOutbox.setState((all) => inOrder([...all.filter((other) => other.key !== key), ...(entry ? [entry] : [])]), true);
}

export const unsent = (): Outgoing[] => useOutbox.getState().filter(({ itemId }) => itemId === undefined);

export const unsentTo = (id: string): Outgoing[] => unsent().filter(({ sessionId }) => sessionId === id);

export function save(entry: Outgoing): void {
  store(prefix + entry.key, JSON.stringify(entry));
  show(entry.key, entry);
}

export function add(entry: Omit<Outgoing, "files" | "atMs">, files: File[]): void {
  const atMs = Math.max(Date.now(), (useOutbox.getState().at(-1)?.atMs ?? 0) + 1);
  if (files.length > 0) {
    attached.set(entry.key, files);
    // If the browser has no room, they can still be sent from this page.
    set(entry.key, files).catch(() => {});
  }
  save({ ...entry, atMs, files: files.map(({ name, size }) => ({ name, size })) });
}

/** Fewer than were attached if the browser did not keep them. */
export async function filesOf({ key, files }: Outgoing): Promise<File[]> {
  return files.length === 0 ? [] : (attached.get(key) ?? (await get<File[]>(key)) ?? []);
}

export function remove({ key }: Outgoing): void {
  localStorage.removeItem(prefix + key);
  attached.delete(key);
  del(key).catch(() => {});
  show(key);
}

/** It stays in view until the session shows it. */
export function accept(entry: Outgoing, itemId: string): void {
  remove(entry);
  show(entry.key, { ...entry, itemId });
  setTimeout(show, lingerMs, entry.key);
  for (const later of unsentTo(entry.sessionId))
    show(later.key, { ...later, earlier: { ...later.earlier, itemIds: [...later.earlier.itemIds, itemId] } });
}

addEventListener("storage", ({ key, newValue }) => {
  if (key?.startsWith(prefix)) show(key.slice(prefix.length), JSON.parse(newValue ?? "null") ?? undefined);
});
