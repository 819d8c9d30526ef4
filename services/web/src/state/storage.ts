import { clear as clearFiles } from "idb-keyval";
import { useState } from "react";

/** What passes the browser's quota still works in this page, though it won't survive a reload. */
export function store(key: string, text: string, storage = localStorage): boolean {
  try {
    storage.setItem(key, text);
    return true;
  } catch {
    return false;
  }
}

export function storedKeys(prefix: string): string[] {
  return Object.keys(localStorage).filter((key) => key.startsWith(prefix));
}

export function readJson<Value>(key: string, storage = localStorage): Value | undefined {
  return JSON.parse(storage.getItem(key) ?? "null") ?? undefined;
}

/** State that outlasts its component and a reload, in this tab. Setting it to nothing brings `initial` back. */
export function useKept<Value>(name: string, initial: Value): [Value, (value?: Value) => void] {
  const key = `baton.kept.${name}`;
  const [value, setValue] = useState(() => readJson<Value>(key, sessionStorage));
  function keep(next?: Value): void {
    setValue(next);
    if (next === undefined) sessionStorage.removeItem(key);
    else store(key, JSON.stringify(next), sessionStorage);
  }
  return [value ?? initial, keep];
}

/** Removes all that this browser holds for the user, and loads the page afresh. */
export async function forgetUser(): Promise<void> {
  localStorage.clear();
  sessionStorage.clear();
  await clearFiles().finally(() => location.reload());
}
