import {
  BatonError,
  formatToken,
  type Invitation,
  type InviteRequest,
  type LoginLink,
  routes,
  type Token,
  Token_Role,
} from "@baton/protocol";
import type { Address } from "../address.ts";
import { type Actor, firstUserId } from "../session/access.ts";
import { checkName } from "../session/checks.ts";
import { issueCredential, listTokens, type StoredCredential, seedCredential } from "../store/credentials.ts";
import type { Store } from "../store/store.ts";

const inviteLifeSeconds = 600;
const linkLifeMs = 600_000;

/** A `join` token is stored as an invite that never expires. */
const kindOf = (role: Token_Role): "invite" | "token" => (role === "join" ? "invite" : "token");

/** Secrets that the operator chose, by the role that each is to have. */
export type Seeds = Partial<Record<Token_Role, string>>;

export async function seedTokens(store: Store, seeds: Seeds): Promise<void> {
  for (const role of Object.values(Token_Role)) {
    const secret = seeds[role];
    if (secret)
      await seedCredential(store, { kind: kindOf(role), role, name: `seeded-${role}`, userId: firstUserId }, secret);
  }
}

/** Who asks for a link or an invite. It is revoked with their token, if they used one. */
type Issuer = Actor & { tokenId?: string };

export function tokenView({ id, name, role, createdAtMs }: StoredCredential): Token {
  return { id, name, role, createdAtMs, token: "" };
}

export function tokenFor({ url, ca }: Address, secret: string): string {
  return formatToken({ url, ca, secret });
}

export async function createToken(
  store: Store,
  address: Address,
  { name, role, userId }: { name: string; role: Token_Role; userId: string },
): Promise<Token> {
  const issued = await issueCredential(store, {
    kind: kindOf(role),
    role,
    userId,
    name: checkName("A token's name", name),
  });
  return { ...tokenView(issued), token: tokenFor(address, issued.secret) };
}

export async function createInvite(
  store: Store,
  address: Address,
  request: InviteRequest,
  { userId, role, tokenId }: Issuer,
): Promise<Invitation> {
  const uses = Math.min(request.uses || 1, 2 ** 31 - 1);
  const ttlMs = (request.ttlSeconds || inviteLifeSeconds) * 1000;
  const { secret, expiresAtMs } = await issueCredential(store, {
    kind: "invite",
    role,
    userId,
    uses,
    ttlMs,
    tokenId,
  });
  return { token: tokenFor(address, secret), expiresAtMs: expiresAtMs ?? 0 };
}

/** The code is in the fragment, which reaches no log and which a link preview doesn't spend. */
export async function createLoginLink(
  store: Store,
  { url }: Address,
  { userId, role, tokenId }: Issuer,
): Promise<LoginLink> {
  const { secret, expiresAtMs } = await issueCredential(store, {
    kind: "link",
    userId,
    role,
    tokenId,
    uses: 1,
    ttlMs: linkLifeMs,
  });
  return { url: `${url}${routes.login}#${secret}`, expiresAtMs: expiresAtMs ?? 0 };
}

export async function findToken(store: Store, given: string): Promise<StoredCredential> {
  const tokens = await listTokens(store);
  const [token, ...others] = tokens.filter(({ id, name }) => given !== "" && (name === given || id.startsWith(given)));
  if (!token)
    throw new BatonError("not_found", `There is no token ${given.slice(0, 40)}. \`baton token list\` shows them.`);
  if (others.length === 0) return token;
  throw new BatonError(
    "invalid",
    `Several tokens match: ${[token, ...others].map(({ id }) => id).join(", ")}. Give an id.`,
  );
}
