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
import { type Actor, firstUserId, may } from "../session/access.ts";
import { checkName, invalid } from "../session/checks.ts";
import { issueCredential, listTokens, type StoredCredential, seedCredential } from "../store/credentials.ts";
import type { Sql, Store } from "../store/store.ts";

const inviteLifeSeconds = 600;
const linkLifeMs = 600_000;
const maxTokenLifeMs = 36_525 * 86_400_000;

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

export function tokenView({ id, name, role, userId, createdAtMs, expiresAtMs }: StoredCredential): Token {
  return { id, name, role, user: userId, createdAtMs, expiresAtMs: expiresAtMs ?? undefined, token: "" };
}

export function tokenFor({ url, ca }: Address, secret: string): string {
  return formatToken({ url, ca, secret });
}

export interface TokenRequest {
  name: string;
  role: Token_Role;
  userId: string;
  ttlMs?: number;
  issuerId?: string;
}

/** Pass a transaction's `sql` to make the token a part of it. */
export async function createToken(store: { sql: Sql }, address: Address, request: TokenRequest): Promise<Token> {
  const { name, role, userId, ttlMs, issuerId } = request;
  if (ttlMs !== undefined && !(ttlMs >= 1000 && ttlMs <= maxTokenLifeMs))
    throw invalid("A token can expire after one second to 100 years.");
  const grant = { kind: kindOf(role), role, userId, ttlMs, issuerId, name: checkName("A token's name", name) };
  const issued = await issueCredential(store, grant);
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

export async function tokensOf(store: Store, actor: Actor): Promise<StoredCredential[]> {
  return (await listTokens(store)).filter(({ userId }) => may(actor, "manage", { owner: userId }));
}

export async function findToken(store: Store, actor: Actor, given: string): Promise<StoredCredential> {
  const tokens = await tokensOf(store, actor);
  const [token, ...others] = tokens.filter(({ id, name }) => given !== "" && (name === given || id.startsWith(given)));
  if (!token)
    throw new BatonError("not_found", `There is no token ${given.slice(0, 40)}. \`baton token list\` shows them.`);
  if (others.length === 0) return token;
  throw new BatonError(
    "invalid",
    `Several tokens match: ${[token, ...others].map(({ id }) => id).join(", ")}. Give an id.`,
  );
}
