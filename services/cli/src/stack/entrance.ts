import { readFileSync } from "node:fs";
import type { CoordinatorOptions } from "@baton/coordinator";
import { BatonError, limits, messageOf, secretOf } from "@baton/protocol";
import { plainText } from "@baton/protocol/text";

export interface EntranceFlags {
  publicUrl?: string;
  publicCa?: string;
  tls: boolean;
  tlsCert?: string;
  tlsKey?: string;
}

function readPem(flag: string, path: string): string {
  try {
    return plainText(readFileSync(path));
  } catch (cause) {
    throw new BatonError("invalid", `Can't read ${flag}: ${messageOf(cause)}`, { cause });
  }
}

export function readEntrance(flags: EntranceFlags): Pick<CoordinatorOptions, "publicUrl" | "publicCa" | "tls"> {
  const { publicUrl, tls, tlsCert, tlsKey } = flags;
  if (!tlsCert !== !tlsKey) throw new BatonError("invalid", "Pass --tls-cert and --tls-key together.");
  if (!tls && (tlsCert || !publicUrl)) {
    throw new BatonError(
      "invalid",
      "--no-tls is for the hop behind a proxy. Name the proxy with --public-url, and pass no certificate.",
    );
  }
  const publicCa =
    flags.publicCa && flags.publicCa !== "system" ? readPem("--public-ca", flags.publicCa) : flags.publicCa;
  const own =
    tlsCert && tlsKey ? { cert: readPem("--tls-cert", tlsCert), key: readPem("--tls-key", tlsKey) } : undefined;
  return { publicUrl, publicCa, tls: tls && own };
}

/** Tokens that a deployment's secret store chose, so that nobody has to copy one out of the first start. */
export function readSeeds(env: NodeJS.ProcessEnv): CoordinatorOptions["seeds"] {
  const [operator, join] = ["BATON_OPERATOR_TOKEN", "BATON_JOIN_TOKEN"].map((name) => {
    const given = env[name]?.trim();
    // A token in Baton's own format was issued by a cluster, and already has its role and expiry.
    if (!given || /^baton_\w+\./.test(given)) return undefined;
    if (given.length >= limits.minSeedChars && /^[\w+/=-]+$/.test(given)) return secretOf(given);
    const message = `${name} must be ${limits.minSeedChars} or more random letters and digits. Make one with \`openssl rand -hex 24\`.`;
    throw new BatonError("invalid", message);
  });
  if (operator && operator === join) {
    throw new BatonError(
      "invalid",
      "BATON_OPERATOR_TOKEN and BATON_JOIN_TOKEN must differ: every node holds the second.",
    );
  }
  return { operator, join };
}
