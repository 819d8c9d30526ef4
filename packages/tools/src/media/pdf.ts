import { once } from "node:events";
import { Worker } from "node:worker_threads";
import { counted, limits, messageOf } from "@baton/protocol";
import pLimit from "p-limit";
import { clip } from "../text.ts";

type Extracted = { total: number; pages: string[] } | { problem: string };

/** Each worker may take this much heap, so few run at once. */
const workerHeapMb = 512;
const limitWorkers = pLimit(2);

export function isPdf(head: Uint8Array): boolean {
  return Buffer.from(head.subarray(0, 5)).toString("latin1") === "%PDF-";
}

/** In a worker, since parsing can't be interrupted, and would hold up the node's heartbeats. */
async function extract(bytes: Uint8Array, first: number, count: number): Promise<Extracted> {
  const worker = new Worker(new URL("./pdf-worker.js", import.meta.url), {
    workerData: { bytes: new Uint8Array(bytes), first, count, maxChars: limits.toolOutputBytes + 1 },
    resourceLimits: { maxOldGenerationSizeMb: workerHeapMb },
  });
  const signal = AbortSignal.timeout(limits.toolTimeoutMs);
  try {
    return (await once(worker, "message", { signal }))[0];
  } catch (error) {
    return { problem: signal.aborted ? `It took over ${limits.toolTimeoutMs / 1000} s.` : messageOf(error) };
  } finally {
    await worker.terminate();
  }
}

/** The text of as many pages from `first` on as one result holds. Rejects with a message for the model. */
export async function readPdf(bytes: Uint8Array, first = 1, count = Number.POSITIVE_INFINITY): Promise<string> {
  const extracted = await limitWorkers(extract, bytes, first, count);
  if ("problem" in extracted) throw new Error(`The PDF can't be read: ${extracted.problem}`);
  const { total, pages } = extracted;
  if (first > total) throw new Error(`offset ${first} is past the end: the PDF has ${counted(total, "page")}.`);
  const shown: string[] = [];
  let size = 0;
  for (const [index, text] of pages.entries()) {
    const page = `[Page ${first + index} of ${total}]\n${text.trim() || "[No text was found. It may be a scan.]"}`;
    size += Buffer.byteLength(page) + 2;
    if (index > 0 && size > limits.toolOutputBytes) break;
    shown.push(clip(page));
  }
  const next = first + shown.length;
  return [...shown, ...(next <= total ? [`[Go on with offset ${next}.]`] : [])].join("\n\n");
}
