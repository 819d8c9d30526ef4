import { randomInt } from "node:crypto";
import getPort from "get-port";

/** A port below the range that outgoing connections take, so it is still free when its server restarts. */
export function freePort() {
  return getPort({ host: "127.0.0.1", port: Array.from({ length: 20 }, () => randomInt(12_000, 32_000)) });
}
