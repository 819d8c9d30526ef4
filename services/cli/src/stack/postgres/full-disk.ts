import { once } from "node:events";
import { rmSync, statfsSync } from "node:fs";
import { createServer } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";

/** Postgres stops when it can't make the next 16 MiB segment of its log, and can't start again without one. */
const neededBytes = 20 * 2 ** 20;
const diskFullCode = "53100";

function hasRoom(directory: string): boolean {
  const { bavail, bsize } = statfsSync(directory);
  return bavail * bsize >= neededBytes;
}

/** An ErrorResponse of Postgres's protocol. */
function refusal(message: string): Buffer {
  const frame = Buffer.from(`E....SFATAL\0C${diskFullCode}\0M${message}\0\0`);
  frame.writeUInt32BE(frame.length - 1, 1);
  return frame;
}

/** Stands in for the database until there is room for it, so that callers hear the cause and not a refused connection. */
export async function refuseWhileDiskIsFull(directory: string, socketPath: string): Promise<void> {
  if (hasRoom(directory)) return;
  const answer = refusal(`the disk of ${directory} is full; free some space`);
  const server = createServer((socket) => socket.on("error", () => {}).once("data", () => socket.end(answer)));
  rmSync(socketPath, { force: true });
  await once(server.listen(socketPath), "listening");
  console.log("ready");
  while (!hasRoom(directory)) await sleep(500);
  server.close();
}
