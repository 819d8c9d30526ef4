import { destination, type Logger, pino } from "pino";

/** Logs on stderr: readable lines at a terminal, JSON otherwise. */
export async function createLog(): Promise<Logger> {
  const level = process.env.BATON_LOG_LEVEL || "info";
  if (!process.stderr.isTTY) return pino({ level }, destination({ fd: 2, sync: true }));
  const { default: pretty } = await import("pino-pretty");
  const stream = pretty({ destination: 2, sync: true, singleLine: true, translateTime: "SYS:HH:MM:ss" });
  return pino({ level, base: undefined }, stream);
}
