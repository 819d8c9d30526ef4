import { once } from "node:events";
import { rmSync } from "node:fs";
import { createServer } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import type { Reserve } from "./reserve.ts";

/** Postgres stops when it can't make the next 16 MiB segment of its log, and can't start again without one. */
const neededBytes = 20 * 2 ** 20;
const diskFullCode = "53100";

const hasRoom = (reserve: Reserve): boolean => reserve.freeBytes + reserve.bytes >= neededBytes;

/** An ErrorResponse of Postgres's protocol. */
function refusal(message: string): Buffer {
  const frame = Buffer.from(`E....SFATAL\0C${diskFullCode}\0M${message}\0\0`);
  frame.writeUInt32BE(frame.length - 1, 1);
  return frame;
}

/** Once the reserve is spent too, answers in place of the database, so that callers are told the cause. */
export async function refuseWhileDiskIsFull(reserve: Reserve, socketPath: string): Promise<void> {
  if (hasRoom(reserve)) return;
  const answer = refusal(`the disk of ${reserve.directory} is full; free some space`);
  const server = createServer((socket) => socket.on("error", () => {}).once("data", () => socket.end(answer)));
  rmSync(socketPath, { force: true });
  await once(server.listen(socketPath), "listening");
  console.log("ready");
  while (!hasRoom(reserve)) await sleep(500);
  server.close();
}
