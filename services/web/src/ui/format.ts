import prettyMs from "pretty-ms";

export const duration = (ms: number): string => prettyMs(Math.max(1, Math.round(ms)), { unitCount: 2 });

export const count = (number: number, noun: string): string =>
  `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
