import prettyMs from "pretty-ms";

export const duration = (ms: number): string => prettyMs(Math.max(1, Math.round(ms)), { unitCount: 2 });

export const dateTime = (ms: number): string =>
  new Date(ms).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
