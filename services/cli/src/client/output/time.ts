import prettyMs from "pretty-ms";

export function duration(ms: number): string {
  return prettyMs(ms, { unitCount: 2, secondsDecimalDigits: ms < 60_000 ? 1 : 0 });
}

export function ago(atMs: number): string {
  const ms = Date.now() - atMs;
  return ms < 5000 ? "just now" : `${prettyMs(ms, { compact: true })} ago`;
}

/** The time left until a new token or link expires. */
export function lifetime(expiresAtMs: number): string {
  const ms = expiresAtMs - Date.now();
  const stepMs = ms > 55_000 ? 60_000 : 1000;
  return prettyMs(Math.max(1, Math.round(ms / stepMs)) * stepMs, { verbose: true });
}
