import type { Rotation } from "@baton/protocol";
import pLimit from "p-limit";
import { rotateKeys } from "../auth/rotation.ts";
import type { Storage } from "../storage/storage.ts";
import { writeAudit } from "../store/audit.ts";
import type { Store } from "../store/store.ts";
import type { Handlers } from "./call.ts";

export interface KeysParts {
  store: Store;
  storage: Storage;
  /** Present if NATS runs in this process's care. It starts it again, with the config for the present keys. */
  restartNats?(): Promise<void>;
}

export function keysApi({ store, storage, restartNats }: KeysParts): Pick<Handlers<"cluster">, "rotateKeys"> {
  // Two rotations at once could each remove the other's key from the key file.
  const oneAtATime = pLimit(1);
  return {
    rotateKeys: (_, { caller }) =>
      oneAtATime(async (): Promise<Rotation> => {
        const rotation = await rotateKeys(store);
        await writeAudit(store.sql, { userId: caller.userId, action: "keys.rotate", target: "" });
        await storage.rewriteOutdated();
        await restartNats?.();
        return { ...rotation, natsNeedsRestart: !restartNats };
      }),
  };
}
