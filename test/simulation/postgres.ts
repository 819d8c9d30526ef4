import { createHash } from "node:crypto";
import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { Duplex } from "node:stream";
import { openStore } from "@baton/coordinator";
import { plannerSettings } from "@baton/coordinator/planner";
import type { Timer } from "@baton/runtime";
import { PGlite, protocol } from "@electric-sql/pglite";
import { timeouts } from "../../services/coordinator/src/store/database/connect.ts";

import { type Connection, Network } from "./network.ts";
import { Process } from "./process.ts";

const root = join(import.meta.dirname, "../..");
const migrationsDir = join(root, "services/coordinator/migrations");
const { close, query, sync } = protocol.serialize;
const [parse, terminate] = Buffer.from("PX");
/** The last message of a reply, when no transaction is open. */
const readyAndIdle = Buffer.from("Z\0\0\0\x05I", "latin1");
const changesRows = /\b(COMMIT|(INSERT 0|UPDATE|DELETE) [1-9]\d*)\0/;

interface Request {
  connection: Connection;
  bytes: Uint8Array;
  socket: Duplex;
}

/** The names of the statements that these messages prepare. A connection's first message has no type. */
function* namesPrepared(messages: Buffer) {
  for (let at = 0; messages[at]; at += 1 + messages.readUInt32BE(at + 1))
    if (messages[at] === parse) yield messages.toString("latin1", at + 5, messages.indexOf(0, at + 5));
}

/**
 * The real SQL, for any number of coordinators. PGlite has one session, so connections take turns, a transaction each,
 * as behind a pooler.
 */
export class Postgres {
  process = new Process("postgres");
  #waiting: Request[] = [];
  #inTransaction?: { connection: Connection; timeout: Timer };

  /** Creating and migrating a database takes seconds, so a new one is kept for as long as the migrations are the same. */
  static async start(network: Network) {
    const schema = createHash("sha256");
    for (const name of readdirSync(migrationsDir).filter((name) => name.endsWith(".sql")))
      schema.update(readFileSync(join(migrationsDir, name)));
    const kept = join(root, `node_modules/.cache/simulated-database-${schema.digest("hex").slice(0, 16)}.tar`);
    if (!existsSync(kept)) {
      const fresh = new Postgres(new Network(), await PGlite.create());
      await (await fresh.openStore(new Process("installer"))).close();
      await fresh.db.exec("checkpoint");
      mkdirSync(dirname(kept), { recursive: true });
      writeFileSync(`${kept}.${process.pid}`, Buffer.from(await (await fresh.db.dumpDataDir("none")).arrayBuffer()));
      renameSync(`${kept}.${process.pid}`, kept);
      await fresh.db.close();
    }
    const settings = Object.entries(plannerSettings).flatMap((setting) => ["-c", setting.join("=")]);
    const startParams = [...PGlite.defaultStartParams, ...settings];
    return new Postgres(network, await PGlite.create({ startParams, loadDataDir: new Blob([readFileSync(kept)]) }));
  }

  private constructor(
    readonly network: Network,
    readonly db: PGlite,
  ) {}

  restart() {
    this.#waiting = [];
    this.#rollBack();
    this.process = Object.assign(new Process("postgres"), { skewMs: this.process.skewMs });
  }

  async openStore(client: Process) {
    const keySource = { name: "the simulated key", read: () => ["0".repeat(64)] };
    const store = await openStore({ migrationsDir, keySource, openStream: () => this.#connect(client) });
    return { ...store, isEmbedded: false };
  }

  #connect(client: Process) {
    const socket: Duplex = new Duplex({
      read() {},
      write: (bytes, _, done) => {
        if (client.isAlive) connection.toServer(() => this.#serve({ connection, bytes, socket }));
        done();
      },
      destroy(error, done) {
        connection.close();
        done(error);
      },
    });
    const connection = this.network.connect(client, this.process, {
      client: () => socket.destroy(),
      server: () => this.#drop(connection),
    });
    return socket;
  }

  #serve(...arrived: Request[]) {
    this.#waiting.push(...arrived);
    for (;;) {
      const owner = this.#inTransaction?.connection;
      const at = this.#waiting.findIndex(({ connection }) => connection === (owner ?? connection));
      if (at < 0) return;
      this.#answer(this.#waiting.splice(at, 1)[0] as Request);
    }
  }

  #answer({ connection, bytes, socket }: Request) {
    if (bytes[0] === terminate) return connection.close();
    // A real server forgets a connection's statements with it, and the driver uses their names again.
    for (const name of namesPrepared(Buffer.from(bytes))) if (name) this.#execute(close({ type: "S", name }));
    const reply = this.#execute(bytes);
    const isIdle = reply.subarray(-readyAndIdle.length).equals(readyAndIdle);
    const giveUp = () => {
      connection.close();
      this.#drop(connection);
    };
    this.#inTransaction?.timeout.cancel();
    this.#inTransaction = isIdle
      ? undefined
      : { connection, timeout: this.process.after(timeouts.idle_in_transaction_session_timeout, giveUp) };
    const hasCommitted = isIdle && changesRows.test(reply.toString("latin1"));
    if (hasCommitted && this.network.befalls("lose a commit's reply")) giveUp();
    else connection.toClient(() => socket.push(reply));
  }

  #drop(gone: Connection) {
    this.#waiting = this.#waiting.filter(({ connection }) => connection !== gone);
    if (this.#inTransaction?.connection === gone) this.#rollBack();
    this.#serve();
  }

  #rollBack() {
    this.#inTransaction?.timeout.cancel();
    this.#inTransaction = undefined;
    for (const message of [query("rollback"), sync(), query("rollback")]) this.#execute(message);
  }

  /** PGlite reads the time from `Date.now`, and has run the statements when its call returns. */
  #execute(message: Uint8Array) {
    const parts: Buffer[] = [];
    const [{ now }, nowMs] = [Date, this.process.now()];
    Date.now = () => nowMs;
    void this.db.execProtocolRawStream(message, {
      syncToFs: false,
      onRawData: (part) => parts.push(Buffer.from(part)),
    });
    Date.now = now;
    return Buffer.concat(parts);
  }
}
