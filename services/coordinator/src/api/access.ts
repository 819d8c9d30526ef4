import { BatonError, type Empty } from "@baton/protocol";
import type { Address } from "../address.ts";
import { createLoginLink, createToken, findToken, tokenView } from "../auth/grants.ts";
import type { RevocationParts } from "../link/membership.ts";
import { announceRevocation } from "../link/membership.ts";
import { listTokens, revokeToken } from "../store/credentials.ts";
import type { Store } from "../store/store.ts";
import type { Handlers } from "./call.ts";

export interface AccessParts extends RevocationParts {
  store: Store;
  address: Address;
}

export function accessApi(parts: AccessParts): Handlers<"access"> {
  const { store, address } = parts;
  return {
    createToken: ({ name, role }, { caller }) =>
      createToken(store, address, { ...caller, name, role: role ?? caller.role }),
    listTokens: async () => ({ tokens: (await listTokens(store)).map(tokenView) }),
    createLoginLink: (_, { caller }) => createLoginLink(store, address, caller),
    revokeToken: async ({ id: given }, { caller }): Promise<Empty> => {
      const { id } = await findToken(store, given);
      if (id === caller.tokenId) {
        throw new BatonError("conflict", "That is the token in use. Log in with another one, then revoke it.");
      }
      await revokeToken(store, id);
      await announceRevocation(parts);
      return {};
    },
  };
}
