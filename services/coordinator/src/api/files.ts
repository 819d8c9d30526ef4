import { emptyRoot } from "@baton/packs";
import {
  BatonError,
  type Empty,
  type FileEntry,
  limits,
  TreeChanges,
  type TreePage,
  type WriteTreeRequest,
} from "@baton/protocol";
import type { Registry } from "../registry/registry.ts";
import { requireSession, type Transactor } from "../registry/transactor.ts";
import { may } from "../session/access.ts";
import { checkChanges, checkName, checkPath, invalid } from "../session/checks.ts";
import type { SessionEdit } from "../session/edit.ts";
import { changeFiles } from "../session/files.ts";
import { entriesAt } from "../storage/browse.ts";
import { nothingCarried } from "../storage/carried.ts";
import { type Scope, scopeOf } from "../storage/content.ts";
import type { FileReader } from "../storage/file-reader.ts";
import { requireUnexpired, type Storage } from "../storage/storage.ts";
import { readRoot } from "../store/files/trees.ts";
import type { Handlers } from "./call.ts";

export interface FilesParts {
  storage: Storage;
  fileReader: FileReader;
  registry: Registry;
  transactor: Transactor;
}

const roughSize = ({ path, target, chunks }: FileEntry): number =>
  (path.length + target.length) * 3 + chunks.length * 66 + 24;

/** Joins small leaves into pages of a useful size, without the `withheld` paths. */
async function* inPages(leaves: AsyncIterable<FileEntry[]>, withheld: ReadonlySet<string>): AsyncGenerator<TreePage> {
  let entries: FileEntry[] = [];
  let bytes = 0;
  for await (const leaf of leaves) {
    for (const entry of leaf) {
      if (withheld.has(entry.path)) continue;
      bytes += roughSize(entry);
      if (bytes > limits.pageBytes && entries.length > 0) {
        yield { entries };
        [entries, bytes] = [[], roughSize(entry)];
      }
      entries.push(entry);
    }
  }
  if (entries.length > 0) yield { entries };
}

function checkWrite({ tree, root, changes = TreeChanges.create() }: WriteTreeRequest): void {
  if (!/^(start|agent|base(:.+)?)$/.test(checkName("A tree's name", tree))) {
    throw invalid("Only `start`, `agent`, `base` and `base:NAME` can be written.");
  }
  if (Math.max(changes.changed.length, changes.removed.length) > limits.maxWorkspaceFiles) {
    throw new BatonError("too_large", `A tree may hold ${limits.maxWorkspaceFiles} paths.`);
  }
  if (root !== undefined && changes.changed.length + changes.removed.length > 0) {
    throw invalid("Give either changes or a root.");
  }
  checkChanges(changes);
}

async function newRoot(
  { trees, content }: Storage,
  scope: Scope,
  base: string,
  request: WriteTreeRequest,
): Promise<string> {
  const { root, changes = TreeChanges.create() } = request;
  if (root !== undefined) {
    await trees.verify(scope, base, root);
    return root;
  }
  await content.require(
    scope,
    changes.changed.flatMap(({ chunks }) => chunks),
  );
  return trees.apply(scope, base, changes);
}

function setTree(edit: SessionEdit, tree: string, root: string): void {
  const { options, assignment, files } = edit.session;
  if (tree === "start" && (options.workspace.kind !== "scratch" || assignment.epoch > 0)) {
    throw new BatonError("conflict", "Only a scratch workspace can be seeded, and only before its first turn.");
  }
  if (tree === "agent" && assignment.epoch > 0) {
    throw new BatonError("conflict", "An agent's state can be written only before the session's first turn.");
  }
  const names = tree === "start" ? ["current", "start", "base"] : [tree];
  for (const name of names) changeFiles(edit, { kind: "set", tree: name, root });
  if (tree === "start") files.treeVersion++;
}

export function filesApi({ storage, fileReader, registry, transactor }: FilesParts): Handlers<"files"> {
  const { trees } = storage;
  return {
    async *readTree({ sessionId, tree, path }, { caller }): AsyncGenerator<TreePage> {
      if (path) checkPath(path);
      const session = await registry.state(sessionId);
      const { root, reader, carried } = await fileReader.open(
        session,
        checkName("A tree's name", tree),
        may(caller, "write", session.access),
      );
      const { paths } = may(caller, "own", session.access) ? nothingCarried : await carried();
      yield* inPages(path === undefined ? reader.entries(root) : entriesAt(reader, root, path), paths);
    },

    writeTree: async (request): Promise<Empty> => {
      checkWrite(request);
      const { tree } = request;
      const { id, owner } = await registry.get(request.sessionId);
      // The tree is built outside the session's lock, and built again if another writer got there first.
      for (let isWritten = false; !isWritten; ) {
        const base = await trees.root(id, tree);
        const expiresAtMs = storage.expiryOfChecks();
        const root = await newRoot(storage, scopeOf(id, owner), base ?? emptyRoot, request);
        isWritten = await transactor.store({
          ids: [id],
          async decide(tx) {
            const edit = requireSession(tx, id);
            requireUnexpired(expiresAtMs, tx.nowMs);
            if (edit.effects.files.length > 0 || (await readRoot(tx.sql, id, { tree })) !== base) return false;
            setTree(edit, tree, root);
            return true;
          },
        });
      }
      return {};
    },
  };
}
