import { BatonError } from "../errors.ts";

/** A token or an invite says where its cluster is, so it is the only setting that a client or a node needs. */
export interface Credential {
  url: string;
  /** The PEM of the CA to trust, if the cluster made its own. */
  ca?: string;
  secret: string;
}

const prefix = "baton_";

export function formatToken({ secret, url, ca }: Credential): string {
  const address = btoa(JSON.stringify({ url, ca })).replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
  return `${prefix}${secret}.${address}`;
}

/** A seeded secret names no address, so it needs `urlOfSecret`. */
export function parseToken(token: string, urlOfSecret?: string): Credential {
  if (urlOfSecret && !token.includes(".")) return { secret: secretOf(token), url: urlOfSecret };
  try {
    const address = token.trim().split(".")[1] ?? "";
    const { url, ca } = JSON.parse(atob(address.replaceAll("-", "+").replaceAll("_", "/")));
    return { secret: secretOf(token), url: new URL(url).origin, ca };
  } catch (cause) {
    throw new BatonError("invalid", `That is not a whole Baton token. Copy it again, from "${prefix}" to its end.`, {
      cause,
    });
  }
}

/** A bearer may be a whole token or its secret alone. */
export function secretOf(bearer: string): string {
  const [head = ""] = bearer.trim().split(".");
  return head.startsWith(prefix) ? head.slice(prefix.length) : head;
}

/** Whether only its own machine can reach this address. */
export function isLoopbackUrl(url: string): boolean {
  return /^(127\.[\d.]+|localhost|\[::1\])$/.test(new URL(url).hostname);
}
