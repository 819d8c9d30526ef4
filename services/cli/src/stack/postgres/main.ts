// The embedded database's process: postgres.js DIRECTORY SOCKET [NAME=VALUE]…

import { once } from "node:events";
import { rmSync } from "node:fs";
import { dirname } from "node:path";
import { messageOf } from "@baton/protocol";
import { holdLock } from "../lock.ts";
import { refuseWhileDiskIsFull } from "./full-disk.ts";
import { openDurable } from "./open.ts";
import { Reserve } from "./reserve.ts";
import { SessionServer } from "./server.ts";

/** PGlite has no background workers. Without checkpoints its write-ahead log, and its crash recovery, grow forever. */
const upkeepEveryMs = { checkpoint: 60_000, "vacuum (analyze)": 10 * 60_000 };

process.on("uncaughtException", (error) => {
  console.error(messageOf(error));
  process.exit(1);
});

const [directory = "", socketPath = "", ...settings] = process.argv.slice(2);
const reserve = new Reserve(dirname(directory));
reserve.makeRoomToStart();
await holdLock(`${directory}.lock`, (pid) => `Process ${pid} still has ${directory} open. End it, and start again.`);
await refuseWhileDiskIsFull(reserve, socketPath);
const db = await openDurable(directory, { settings, reserve });
// Crash recovery may have taken that room.
reserve.makeRoomToStart();
const server = new SessionServer(db);
for (const [statement, ms] of Object.entries(upkeepEveryMs)) setInterval(() => server.runAtRest(statement), ms);
reserve.fill();
setInterval(() => {
  // On a full disk, the space that a delete has freed can't wait for the next regular vacuum.
  if (reserve.spareBytes() === 0) server.runAtRest("vacuum");
  reserve.fill();
}, upkeepEveryMs.checkpoint);

process.once("SIGTERM", async () => {
  server.listener.close();
  await db.close();
  process.exit(0);
});

rmSync(socketPath, { force: true });
await once(server.listener.listen(socketPath), "listening");
console.log("ready");
