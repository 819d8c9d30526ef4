import { BatonError, limits, type SetSecretRequest } from "@baton/protocol";
import { invalid } from "./checks.ts";
import type { SessionState } from "./state.ts";

/**
 * These change what the loader, the shell or Node run. A command's sandbox is itself started with its variables, so
 * they would act outside it.
 */
const reservedName =
  /^(LD_|DYLD_|BASH|BATON_|MALLOC_)|^(ENV|PATH|HOME|IFS|CDPATH|SHELLOPTS|PS4|GCONV_PATH|LOCPATH|NLSPATH|GLIBC_TUNABLES|NODE_OPTIONS|NODE_PATH|OPENSSL_CONF|OPENSSL_MODULES|OPENSSL_ENGINES|none|__proto__)$/;

export function checkSecretName(name: string): string {
  if (!/^[A-Za-z_]\w{0,127}$/.test(name)) {
    // The text is not repeated, since NAME=VALUE is a likely mistake.
    throw invalid(
      "A secret's name is that of a variable: up to 128 letters, digits and underscores, such as NPM_TOKEN.",
    );
  }
  if (reservedName.test(name))
    throw invalid(`${name} changes how commands are started, so no secret can have that name.`);
  return name;
}

export function checkSecret({ name, value, unmasked }: SetSecretRequest): void {
  const { maxBytes, minMaskedChars } = limits.secrets;
  checkSecretName(name);
  if (value === "") throw invalid("The secret's value is empty.");
  if (Buffer.byteLength(value) > maxBytes)
    throw new BatonError("too_large", `A secret may hold ${maxBytes >> 10} KiB.`);
  if (value.includes("\0") || !value.isWellFormed()) {
    throw invalid("A variable can't hold binary data. Encode the value, as with base64.");
  }
  if (!unmasked && value.trim().length < minMaskedChars) {
    throw invalid(`A value of under ${minMaskedChars} characters can't be masked. Set it with --unmasked.`);
  }
}

/** `asked` adds to `current`. "none" drops whatever comes before it. */
export function mergeSecrets(current: readonly string[], asked: readonly string[]): string[] {
  const all = [...current, ...asked];
  const names = [...new Set(all.slice(all.lastIndexOf("none") + 1))];
  const { maxPerSession } = limits.secrets;
  if (names.length > maxPerSession) throw new BatonError("too_large", `A session may have ${maxPerSession} secrets.`);
  return names.map(checkSecretName);
}

/** The only secrets whose values the session's holder is given. */
export function secretsOfHolder({ options: { settings, workspace } }: SessionState): string[] {
  return [...settings.secrets, workspace.repo?.secret ?? ""].filter(Boolean);
}

export function noSuchSecret(name: string): BatonError {
  return new BatonError("not_found", `There is no secret ${name}. \`baton secret set ${name}\` stores one.`);
}
