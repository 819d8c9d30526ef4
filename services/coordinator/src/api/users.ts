import { BatonError, counted, type Removal, type Token, type UserList } from "@baton/protocol";
import { createToken } from "../auth/grants.ts";
import { announceRevocation, type MembershipParts, remove } from "../link/membership.ts";
import { handOverSessions } from "../registry/sharing.ts";
import type { Transactor } from "../registry/transactor.ts";
import { firstUserId, isUserName, noSuchUser } from "../session/access.ts";
import { invalid } from "../session/checks.ts";
import { isPersonal } from "../session/fleet.ts";
import { writeAudit } from "../store/audit.ts";
import { readNodes } from "../store/nodes.ts";
import { transaction } from "../store/store.ts";
import { endAccess, finishRemoval, markLeaving } from "../store/user-removal.ts";
import { insertUser, listUsers, requireUser } from "../store/users.ts";
import type { Handlers } from "./call.ts";

export interface UsersParts extends MembershipParts {
  transactor: Transactor;
}

const firstTokenName = "login";

export function usersApi(parts: UsersParts): Handlers<"users"> {
  const { store, address, transactor } = parts;

  /** Whoever gets the user's sessions or their next token must not get their machines too. */
  async function removePersonalNodes(userId: string, by: string): Promise<string[]> {
    const personal = (await readNodes(store.sql)).filter((node) => node.owner === userId && isPersonal(node));
    for (const { id, name } of personal) {
      await writeAudit(store.sql, { userId: by, action: "node.remove", target: name });
      await remove(parts, id);
    }
    return personal.map(({ name }) => name);
  }

  return {
    list: async (): Promise<UserList> => ({
      users: (await listUsers(store.sql)).map(({ id, ...user }) => ({ ...user, name: id })),
    }),

    add: async ({ name: given, role = "member" }, { caller }): Promise<Token> => {
      const name = given.toLowerCase();
      if (!isUserName(name))
        throw invalid("A user's name has up to 63 of a-z, 0-9 and . _ @ -, and begins with a letter or a digit.");
      if (role === "join") throw invalid("A user's role is member, operator or viewer.");
      return transaction(store, async (sql) => {
        if (!(await insertUser(sql, name, role))) {
          throw new BatonError(
            "conflict",
            `There is a user ${name} already. \`baton user reset ${name}\` gives them a new token.`,
          );
        }
        await writeAudit(sql, { userId: caller.userId, action: "user.add", target: name, detail: role });
        return createToken({ sql }, address, { name: firstTokenName, role, userId: name });
      });
    },

    reset: async ({ name }, { caller }): Promise<Token> => {
      const { userId, role } = await requireUser(store.sql, name.toLowerCase());
      if (userId === caller.userId || userId === firstUserId) {
        throw new BatonError("conflict", `${userId} makes a new token with \`baton token create\`.`);
      }
      await store.sql.batch([
        ...endAccess(store.sql, userId),
        writeAudit(store.sql, { userId: caller.userId, action: "user.reset", target: userId }),
      ]);
      await announceRevocation(parts);
      await removePersonalNodes(userId, caller.userId);
      return createToken(store, address, { name: firstTokenName, role, userId });
    },

    remove: async (request, { caller }): Promise<Removal> => {
      const name = request.name.toLowerCase();
      if (name === firstUserId)
        throw new BatonError("conflict", `${name} can't be removed: \`baton up\` acts as that user.`);
      if (name === caller.userId) throw new BatonError("conflict", "You can't remove yourself. Ask another operator.");
      const heir = await requireUser(store.sql, request.heir.toLowerCase() || caller.userId);
      if (heir.userId === name || heir.role === "viewer")
        throw invalid("Their sessions must go to another member or operator.");
      if (!isUserName(name) || !(await markLeaving(store.sql, name))) throw noSuchUser(name);
      await announceRevocation(parts);
      const nodes = await removePersonalNodes(name, caller.userId);
      const sessions = await handOverSessions(store, transactor, name, heir);
      const detail = `${counted(sessions, "session")} went to ${heir.userId}`;
      await finishRemoval(store, name, heir, {
        userId: caller.userId,
        action: "user.remove",
        target: name,
        detail,
      });
      const machines =
        nodes.length > 0 ? ` Their machines left the cluster, and keep their files: ${nodes.join(", ")}.` : "";
      return { message: `Removed ${name}. ${detail}, as did any schedules and triggers, switched off.${machines}` };
    },
  };
}
