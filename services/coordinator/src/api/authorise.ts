import type { Authenticator } from "../auth/authenticator.ts";
import type { Registry } from "../registry/registry.ts";
import type { Actor, Right } from "../session/access.ts";

export interface AuthoriseParts {
  authenticator: Authenticator;
  registry: Registry;
}

/**
 * `Registry.authorise` for a stream, which then ends if the caller loses that right. `signal` is of a controller that
 * the authenticator guards.
 */
export async function authoriseStream(
  { authenticator, registry }: AuthoriseParts,
  { caller, signal }: { caller: Actor; signal: AbortSignal },
  right: Right,
  given: string,
): Promise<string> {
  const { id, isByShare } = await registry.admit(caller, right, given);
  if (isByShare) authenticator.alsoCheck(signal, () => registry.authorise(caller, right, id));
  return id;
}
