import { BatonError } from "@baton/protocol";
import { destination, type Logger, levels, pino } from "pino";

/** Logs on stderr: readable lines at a terminal, JSON otherwise. */
export async function createLog(): Promise<Logger> {
  const level = process.env.BATON_LOG_LEVEL || "info";
  const names = [...Object.keys(levels.values), "silent"];
  if (!names.includes(level)) throw new BatonError("invalid", `Set BATON_LOG_LEVEL to one of ${names.join(", ")}.`);
  if (!process.stderr.isTTY) return pino({ level }, destination({ fd: 2, sync: true }));
  const { default: pretty } = await import("pino-pretty");
  const stream = pretty({
    destination: 2,
    sync: true,
    singleLine: true,
    translateTime: "SYS:HH:MM:ss",
    messageFormat: "{if part}{part} {end}{msg}",
    ignore: "part",
  });
  return pino({ level, base: undefined }, stream);
}
