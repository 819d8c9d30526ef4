// Loaded before the product, so that packs are uploaded, merged and collected within the minutes that a run lasts.
import { limits } from "@baton/protocol";

Object.assign(limits, { inlineBlobBytes: 1000 });
Object.assign(limits.storage, { graceMs: 45_000, historyMs: 5000 });
