import { ftruncateSync, openSync, readFileSync, writeSync } from "node:fs";
import { BatonError } from "@baton/protocol";
import { tryLock } from "fs-native-extensions";
import pRetry from "p-retry";

/** A process that was just killed holds its locks until the kernel has torn it down. */
const retries = { retries: 40, minTimeout: 25, factor: 1 };

/**
 * Holds an operating-system lock for the rest of this process's life. Unlike a lock that goes stale with time, it is
 * free the moment its holder dies, and stays taken while its holder is frozen or asleep.
 */
export async function holdLock(path: string, refusal: (holderPid: string) => string): Promise<void> {
  const fd = openSync(path, "a+", 0o600);
  await pRetry(() => {
    if (!tryLock(fd)) throw new BatonError("conflict", refusal(readFileSync(path, "utf8")));
  }, retries);
  ftruncateSync(fd);
  writeSync(fd, String(process.pid));
}
