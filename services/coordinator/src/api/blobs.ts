import { BatonError, Blobs, encode, limits } from "@baton/protocol";
import type { Principal } from "../auth/authenticator.ts";
import { checkBlobs } from "../blobs/checks.ts";
import { decodeRequest } from "../http/bodies.ts";
import { requireHeld } from "../link/handlers.ts";
import type { Registry } from "../registry/registry.ts";
import type { Transactor } from "../registry/transactor.ts";
import { requireSession } from "../registry/transactor.ts";
import { checkHashes } from "../session/checks.ts";
import { getBlobs } from "../store/files.ts";
import type { Store } from "../store/store.ts";

export interface BlobsParts {
  store: Store;
  registry: Registry;
  transactor: Transactor;
}

/** The content, and about a hundred bytes around each blob. */
export const maxBlobRequestBytes = limits.blobBatchBytes + limits.blobBytes + limits.blobBatchCount * 100;

async function authorise(parts: BlobsParts, caller: Principal, given: string, verb: string): Promise<string> {
  if (caller.kind === "node") {
    await requireHeld(parts, caller.nodeId, given);
    return given;
  }
  if (verb === "put" && caller.role !== "operator") throw new BatonError("forbidden", "A viewer's token can't upload.");
  return parts.registry.resolve(given);
}

export async function serveBlobs(
  parts: BlobsParts,
  caller: Principal,
  given: string,
  verb: string,
  body: Uint8Array,
): Promise<Uint8Array> {
  const id = await authorise(parts, caller, given, verb);
  const { blobs } = decodeRequest(Blobs, body);
  if (blobs.length > limits.blobBatchCount)
    throw new BatonError("too_large", `One call takes ${limits.blobBatchCount} blobs.`);
  if (verb === "put") {
    checkBlobs(blobs);
    await parts.transactor.store({
      ids: [id],
      decide(tx) {
        const edit = requireSession(tx, id);
        edit.effects.blobs.push(...blobs);
        edit.session.files.collectAtMs ??= tx.nowMs;
      },
    });
    return new Uint8Array();
  }
  const hashes = blobs.map(({ hash }) => hash);
  checkHashes(hashes);
  const found = await getBlobs(parts.store.sql, id, hashes);
  if (found.length < hashes.length) {
    throw new BatonError(
      "not_found",
      `The session lacks one of those blobs, or together they pass ${limits.blobBatchBytes >> 20} MiB.`,
    );
  }
  return encode(Blobs, { blobs: found });
}
