import { expect, onTestFinished, test } from "vitest";
import { findCredential, issueCredential } from "../../services/coordinator/src/store/credentials.ts";
import { openMemoryStore } from "./memory-store.ts";

test("what is stored expires by the given clock", async () => {
  let nowMs = Date.UTC(2030, 0);
  const store = await openMemoryStore({ now: () => nowMs });
  onTestFinished(store.close);
  const { secret, createdAtMs } = await issueCredential(store, {
    kind: "link",
    userId: "admin",
    role: "viewer",
    ttlMs: 60_000,
  });
  expect(createdAtMs).toBe(nowMs);
  nowMs += 59_999;
  expect(await findCredential(store.sql, "link", secret)).toBeDefined();
  nowMs += 1;
  expect(await findCredential(store.sql, "link", secret)).toBeUndefined();
}, 60_000);
