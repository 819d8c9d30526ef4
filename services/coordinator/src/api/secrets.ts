import { BatonError, type Empty, limits, type Secret } from "@baton/protocol";
import { requireRole } from "../session/access.ts";
import { checkSecret, checkSecretName } from "../session/secrets.ts";
import { writeAudit } from "../store/audit.ts";
import { deleteSecret, listSecrets, saveSecret } from "../store/secrets.ts";
import type { Store } from "../store/store.ts";
import type { Handlers } from "./call.ts";

export function secretsApi({ store }: { store: Store }): Handlers<"secrets"> {
  const { sql } = store;
  return {
    list: async (_, { caller }) => ({ secrets: await listSecrets(sql, caller.userId) }),

    set: async (request, { caller }): Promise<Secret> => {
      const { userId } = caller;
      checkSecret(request);
      // Another coordinator may just have been started with the first key.
      await store.keys.refresh();
      store.keys.require("Secrets");
      const usable = await listSecrets(sql, userId);
      const own = usable.filter(({ owner }) => owner === userId);
      const before = own.find(({ name }) => name === request.name);
      if (request.shared || before?.shared) requireRole(caller, "operator");
      const rival = usable.find(({ name, owner }) => name === request.name && owner !== userId);
      if (request.shared && rival) {
        throw new BatonError(
          "conflict",
          `${rival.owner} already shares a secret ${rival.name}. Remove that one first.`,
        );
      }
      if (!before && own.length >= limits.secrets.maxPerUser) {
        throw new BatonError("too_large", `A user may have ${limits.secrets.maxPerUser} secrets.`);
      }
      const saved = await saveSecret(store, userId, request);
      const detail = (["shared", "unmasked"] as const).filter((trait) => saved[trait]).join(", ");
      await writeAudit(sql, { userId, action: "secret.set", target: saved.name, detail });
      return saved;
    },

    remove: async ({ name }, { caller }): Promise<Empty> => {
      checkSecretName(name);
      const secret = (await listSecrets(sql, caller.userId)).find((secret) => secret.name === name);
      if (!secret) throw new BatonError("not_found", `There is no secret ${name}. \`baton secret list\` shows them.`);
      if (secret.shared && caller.role !== "operator") {
        throw new BatonError("forbidden", `${name} is shared by ${secret.owner}. Only an operator can remove it.`);
      }
      await sql.batch([
        deleteSecret(sql, secret),
        writeAudit(sql, { userId: caller.userId, action: "secret.remove", target: name }),
      ]);
      return {};
    },
  };
}
