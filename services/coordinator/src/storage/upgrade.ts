// Turns the files that release 0.1.0 stored into packs. A session's old rows go in the transaction that adds its trees,
// and all before that can be repeated, so a kill at any point loses nothing.
import { emptyRoot, Upload } from "@baton/packs";
import { limits, packBySize } from "@baton/protocol";
import type { Logger } from "pino";
import {
  finishConversion,
  listOldBlobs,
  listOldTrees,
  readOldBlobs,
  readOldTree,
  readUnconverted,
  truncateOldFiles,
} from "../store/files/old-files.ts";
import type { NewTree } from "../store/files/trees.ts";
import { readSessions } from "../store/sessions.ts";
import type { Store } from "../store/store.ts";
import { type Content, type Scope, scopeOf } from "./content.ts";
import type { Trees } from "./trees.ts";

interface Parts {
  store: Store;
  content: Content;
  trees: Trees;
  log: Logger;
}

async function convertBlobs({ store: { sql }, content }: Parts, scope: Scope): Promise<void> {
  for (let page = await listOldBlobs(sql, scope.sessionId, ""); page.length > 0; ) {
    const hashes = page.map(({ hash }) => hash);
    // Sessions of one repository hold the same blobs, which need not even be read again.
    const missing = new Set(await content.missing(scope, hashes, true));
    const upload = new Upload(content.packStore(scope));
    const unsent = page.filter(({ hash }) => missing.has(hash));
    for (const batch of packBySize(unsent, ({ size }) => size, limits.readBytes)) {
      const wanted = batch.map(({ hash }) => hash);
      for (const blob of await readOldBlobs(sql, scope.sessionId, wanted)) await upload.add(blob);
    }
    await upload.finish();
    const attached = page.flatMap(({ hash, attached }) => (attached ? [hash] : []));
    await content.require(scope, attached, { attach: true });
    page = await listOldBlobs(sql, scope.sessionId, hashes.at(-1) as string);
  }
}

async function convert(parts: Parts, sessionId: string): Promise<void> {
  const { store, trees } = parts;
  const [loaded] = await readSessions(store.sql, [sessionId]);
  if (!loaded) return finishConversion(store, sessionId, []);
  const scope = scopeOf(sessionId, loaded.session.access.owner);
  await convertBlobs(parts, scope);
  const now = { sessionId, turn: loaded.session.turn.number, seq: loaded.session.log.head };
  const rows: NewTree[] = [];
  for (const name of await listOldTrees(store.sql, sessionId)) {
    const changed = await readOldTree(store.sql, sessionId, name);
    rows.push({ ...now, name, root: await trees.apply(scope, emptyRoot, { changed, removed: [], replace: true }) });
  }
  for (const { root } of rows) await trees.verify(scope, emptyRoot, root as string);

  // Only the first and the last checkpoint were kept.
  const rootOf = (tree: string): string => rows.find(({ name }) => name === tree)?.root ?? emptyRoot;
  const history: NewTree[] = [
    { sessionId, name: "current", root: rootOf("start"), turn: 0, seq: 0 },
    ...(now.turn > 1 ? [{ sessionId, name: "current", root: null, turn: 1, seq: 1 }] : []),
    { ...now, name: "current", root: rootOf("current") },
  ];
  await finishConversion(store, sessionId, [...history, ...rows.filter(({ name }) => name !== "current")]);
}

/** Coordinators that start together may all run this. Nothing may read or write files before it is done. */
export async function convertOldFiles(parts: Parts): Promise<void> {
  const { store, log } = parts;
  let count = 0;
  for (let id = await readUnconverted(store.sql); id; id = await readUnconverted(store.sql)) {
    if (count++ % 100 === 0) log.info(`Moving the files of earlier sessions into packs: ${count - 1} done`);
    try {
      await convert(parts, id);
    } catch (error) {
      // Another coordinator may have finished this session, and removed the rows that were being read.
      if ((await readUnconverted(store.sql)) === id) throw error;
    }
  }
  if (count > 0) await truncateOldFiles(store.sql);
}
