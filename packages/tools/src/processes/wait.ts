/** Waits for `work`, the timeout or one of the named signals, and tells which came first. Leaves no timer or listener. */
export function firstOf<Name extends string = never>(
  work: Promise<void>,
  timeoutMs: number,
  signals: Partial<Record<Name, AbortSignal>> = {},
): Promise<Name | "done" | "timeout"> {
  return new Promise((resolve) => {
    const settled = new AbortController();
    const timer = setTimeout(() => settle("timeout"), timeoutMs);
    const settle = (cause: Name | "done" | "timeout"): void => {
      clearTimeout(timer);
      // With no reason given, each abort would build an exception and its stack.
      settled.abort(cause);
      resolve(cause);
    };
    void work.then(() => settle("done"));
    for (const [name, signal] of Object.entries(signals) as [Name, AbortSignal][]) {
      if (signal.aborted) settle(name);
      else signal.addEventListener("abort", () => settle(name), { signal: settled.signal });
    }
  });
}
