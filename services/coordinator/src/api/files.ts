import {
  BatonError,
  type Empty,
  type FileEntry,
  limits,
  packBySize,
  TreeChanges,
  type TreePage,
} from "@baton/protocol";
import type { Registry } from "../registry/registry.ts";
import type { Transactor } from "../registry/transactor.ts";
import { requireBlobs, requireSession } from "../registry/transactor.ts";
import { checkChanges, checkName, invalid } from "../session/checks.ts";
import { readTree } from "../store/files.ts";
import type { Store } from "../store/store.ts";
import type { Handlers } from "./call.ts";

export interface FilesParts {
  store: Store;
  registry: Registry;
  transactor: Transactor;
}

const roughSize = ({ path, target, chunks }: FileEntry): number =>
  (path.length + target.length) * 3 + chunks.length * 66 + 24;

export function filesApi({ store, registry, transactor }: FilesParts): Handlers<"files"> {
  return {
    async *readTree({ sessionId, tree }): AsyncGenerator<TreePage> {
      const { id } = await registry.get(sessionId);
      const all = await readTree(store.sql, id, checkName("A tree's name", tree));
      for (const entries of packBySize(all, roughSize, limits.pageBytes)) yield { entries };
    },

    writeTree: async ({ sessionId, tree, changes = TreeChanges.create() }): Promise<Empty> => {
      if (!/^(start|base(:.+)?)$/.test(checkName("A tree's name", tree))) {
        throw invalid("Only `start`, `base` and `base:NAME` can be written.");
      }
      if (Math.max(changes.changed.length, changes.removed.length) > limits.maxWorkspaceFiles) {
        throw new BatonError("too_large", `A tree may hold ${limits.maxWorkspaceFiles} paths.`);
      }
      checkChanges(changes);
      const id = await registry.resolve(sessionId);
      await transactor.store({
        ids: [id],
        async decide(tx) {
          const edit = requireSession(tx, id);
          const { session } = edit;
          const seeds = tree === "start";
          if (seeds && (session.options.workspace.kind !== "scratch" || session.assignment.epoch > 0)) {
            throw new BatonError("conflict", "Only a scratch workspace can be seeded, and only before its first turn.");
          }
          await requireBlobs(
            tx,
            edit,
            changes.changed.flatMap(({ chunks }) => chunks),
          );
          edit.effects.treeChanges.push({ tree: seeds ? "current" : tree, changes });
          session.files.collectAtMs ??= tx.nowMs;
          if (!seeds) return;
          edit.effects.treeCopies.push({ from: id, tree: "start" }, { from: id, tree: "base" });
          session.files.treeVersion++;
        },
      });
      return {};
    },
  };
}
