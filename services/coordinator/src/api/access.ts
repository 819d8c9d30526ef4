import { BatonError, type Empty } from "@baton/protocol";
import { createLoginLink, createToken, findToken, tokenView } from "../auth/grants.ts";
import type { Context } from "../context.ts";
import { announceRevocation } from "../link/membership.ts";
import { listTokens, revokeToken } from "../store/credentials.ts";
import type { Handlers } from "./handlers.ts";

export function accessApi(context: Context): Handlers<"access"> {
  const { store, address } = context;
  return {
    createToken: ({ name, role }) => createToken(store, address, name, role),
    listTokens: async () => ({ tokens: (await listTokens(store)).map(tokenView) }),
    createLoginLink: (_, { caller }) => createLoginLink(store, address, caller.role, caller.tokenId),
    revokeToken: async ({ id: given }, { caller }): Promise<Empty> => {
      const { id } = await findToken(store, given);
      if (id === caller.tokenId) {
        throw new BatonError("conflict", "That is the token in use. Log in with another one, then revoke it.");
      }
      await revokeToken(store, id);
      await announceRevocation(context);
      return {};
    },
  };
}
