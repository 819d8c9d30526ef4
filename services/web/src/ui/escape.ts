import { useEffect, useEffectEvent } from "react";

/** What Esc acts on, the most recently opened last. */
const open: (() => void)[] = [];

addEventListener("keydown", (event) => {
  if (event.key !== "Escape" || event.defaultPrevented || event.isComposing || event.repeat) return;
  // The browser closes these itself.
  if (document.querySelector("dialog[open], :popover-open, select:focus-within")) return;
  if (event.target instanceof HTMLInputElement) event.target.blur();
  else open.at(-1)?.();
});

/** Esc closes the nearest thing that is open. `lastResort` waits until nothing else is. */
export function useEscape(isOpen: boolean, close: () => void, { lastResort = false } = {}): void {
  const onEscape = useEffectEvent(close);
  useEffect(() => {
    if (!isOpen) return undefined;
    const entry = (): void => onEscape();
    if (lastResort) open.unshift(entry);
    else open.push(entry);
    return (): void => void open.splice(open.indexOf(entry), 1);
  }, [isOpen, lastResort]);
}
