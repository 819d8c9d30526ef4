import { createServer, type Server } from "node:net";
import type { Duplex } from "node:stream";
import { type PGlite, protocol } from "@electric-sql/pglite";

const { query, sync } = protocol.serialize;

/** Every message but a connection's first begins with a type byte, and then comes its length. */
const headerBytes = 5;
const startupType = 0;
const endsExchange = new Set([startupType, "S".charCodeAt(0), "Q".charCodeAt(0)]);

/** Cuts a client's bytes into messages. A large one is joined once, when it is whole. */
class Framer {
  #chunks: Buffer[] = [];
  #size = 0;
  #needed = headerBytes;

  *push(chunk: Buffer): Generator<Buffer> {
    this.#chunks.push(chunk);
    this.#size += chunk.length;
    if (this.#size < this.#needed) return;
    let rest = Buffer.concat(this.#chunks);
    for (;;) {
      if (rest.length < headerBytes) this.#needed = headerBytes;
      else this.#needed = rest[0] === startupType ? rest.readUInt32BE(0) : 1 + rest.readUInt32BE(1);
      if (rest.length < this.#needed) break;
      yield rest.subarray(0, this.#needed);
      rest = rest.subarray(this.#needed);
    }
    this.#chunks = [rest];
    this.#size = rest.length;
  }
}

type Session = Pick<PGlite, "execProtocolRawStream" | "isInTransaction">;

/**
 * Serves PGlite, which is a single Postgres session, to one connection at a time.
 * pglite-socket does that too, but it can't tell when the session is free for upkeep, and it copies a message again
 * for each chunk that arrives, which stalls the database for seconds on a large one.
 */
export class SessionServer {
  readonly listener: Server = createServer((socket) => this.accept(socket));
  readonly #db: Session;
  readonly #upkeep = new Set<string>();
  #isAtRest = true;
  #lastClientLeft = Promise.resolve();

  constructor(db: Session) {
    this.#db = db;
  }

  /** Serves the client once those before it have left. */
  accept(socket: Duplex): void {
    const closed = new Promise((resolve) => socket.on("error", () => {}).once("close", resolve));
    this.#lastClientLeft = this.#lastClientLeft.then(async () => {
      this.#serve(socket);
      await closed;
      this.#reset();
    });
  }

  /** Runs a statement as soon as the client is between transactions. */
  runAtRest(statement: string): void {
    this.#upkeep.add(statement);
    this.#runUpkeep();
  }

  #serve(socket: Duplex): void {
    const framer = new Framer();
    socket.on("data", (chunk) => {
      socket.cork();
      for (const message of framer.push(chunk)) {
        // PGlite writes its reply during the call. The promise only matters in a browser, where it waits for storage.
        void this.#db.execProtocolRawStream(message, {
          syncToFs: false,
          onRawData: (bytes) => socket.write(Buffer.from(bytes)),
        });
        this.#isAtRest = endsExchange.has(message.readUInt8(0)) && !this.#db.isInTransaction();
      }
      socket.uncork();
      this.#runUpkeep();
    });
  }

  /** Drops the transaction and the settings of a client that has left, as a real Postgres would. */
  #reset(): void {
    for (const message of [query("rollback"), sync(), query("rollback"), query("discard all")]) this.#run(message);
    this.#isAtRest = true;
    this.#runUpkeep();
  }

  #runUpkeep(): void {
    if (!this.#isAtRest) return;
    for (const statement of this.#upkeep) this.#run(query(statement));
    this.#upkeep.clear();
  }

  #run(message: Uint8Array): void {
    void this.#db.execProtocolRawStream(message, { syncToFs: false, onRawData: () => {} });
  }
}
