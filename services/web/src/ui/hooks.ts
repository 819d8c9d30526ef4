import { useEffect, useEffectEvent, useReducer, useState } from "react";
import { explain } from "../state/client.ts";

/** Handles key presses on the whole page, unless another handler has taken them. */
export function useKey(handle: (event: KeyboardEvent) => void): void {
  const onKey = useEffectEvent((event: KeyboardEvent) => {
    if (!event.defaultPrevented && !event.isComposing) handle(event);
  });
  useEffect(() => {
    const listener = (event: KeyboardEvent): void => onKey(event);
    addEventListener("keydown", listener);
    return (): void => removeEventListener("keydown", listener);
  }, []);
}

export interface Loaded<Value> {
  value?: Value;
  failure?: string;
}

/** Loads again on `reload` and whenever `version` changes, and keeps the last value meanwhile. */
export function useLoaded<Value>(
  load: (signal: AbortSignal) => Promise<Value>,
  version?: unknown,
): Loaded<Value> & { reload(): void } {
  const [state, setState] = useState<Loaded<Value>>({});
  const [reloads, reload] = useReducer((count: number) => count + 1, 0);
  const run = useEffectEvent((signal: AbortSignal, ..._causes: unknown[]) => {
    load(signal).then(
      (value) => signal.aborted || setState({ value }),
      (error) => signal.aborted || setState({ failure: explain(error) }),
    );
  });
  useEffect(() => {
    const controller = new AbortController();
    run(controller.signal, version, reloads);
    return (): void => controller.abort();
  }, [version, reloads]);
  return { ...state, reload };
}
