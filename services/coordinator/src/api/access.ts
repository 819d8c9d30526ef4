import { type AuditPage, BatonError, type Empty, limits, type Token } from "@baton/protocol";
import type { Address } from "../address.ts";
import { createLoginLink, createToken, findToken, tokensOf, tokenView } from "../auth/grants.ts";
import { announceRevocation, type RevocationParts } from "../link/membership.ts";
import { requireRole } from "../session/access.ts";
import { checkName, invalid } from "../session/checks.ts";
import { readAudit, writeAudit } from "../store/audit.ts";
import { revokeToken } from "../store/credentials.ts";
import { type Store, transaction } from "../store/store.ts";
import type { Handlers } from "./call.ts";

export interface AccessParts extends RevocationParts {
  store: Store;
  address: Address;
}

export function accessApi(parts: AccessParts): Handlers<"access"> {
  const { store, address } = parts;
  return {
    createToken: async ({ name, role: asked, exactRole, ttlMs }, { caller }): Promise<Token> => {
      const { userId, tokenId: issuerId } = caller;
      const role = asked === "operator" && !exactRole ? caller.role : asked;
      requireRole(caller, role === "join" ? "operator" : role);
      return transaction(store, async (sql) => {
        const token = await createToken({ sql }, address, { name, role, userId, ttlMs, issuerId });
        await writeAudit(sql, { userId, action: "token.create", target: token.id, detail: `${name} (${role})` });
        return token;
      });
    },
    listTokens: async (_, { caller }) => ({ tokens: (await tokensOf(store, caller)).map(tokenView) }),
    createLoginLink: (_, { caller }) => createLoginLink(store, address, caller),
    revokeToken: async ({ id: given }, { caller }): Promise<Empty> => {
      const token = await findToken(store, caller, given);
      const { id, name, userId } = token;
      if (id === caller.tokenId) {
        throw new BatonError("conflict", "That is the token in use. Log in with another one, then revoke it.");
      }
      const detail = `${name} (of ${userId})`;
      await revokeToken(store, token, { userId: caller.userId, action: "token.revoke", target: id, detail });
      await announceRevocation(parts);
      return {};
    },
    readAudit: async ({ sinceMs, user, cursor }): Promise<AuditPage> => {
      if (!/^\d{0,15}$/.test(cursor)) throw invalid("That cursor is not one that a page gave.");
      const userId = checkName("A user's name", user).toLowerCase();
      const rows = await readAudit(store.sql, { sinceMs, userId, before: Number(cursor) }, limits.maxListPage);
      return {
        entries: rows.map(({ number: _, userId, ...entry }) => ({ ...entry, user: userId })),
        nextCursor: rows.length === limits.maxListPage ? String(rows.at(-1)?.number) : "",
      };
    },
  };
}
