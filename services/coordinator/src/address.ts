import { isIPv6 } from "node:net";
import { hostname, networkInterfaces } from "node:os";
import { BatonError } from "@baton/protocol";

/** How the outside reaches this coordinator. */
export interface Address {
  /** What tokens, invites and links name. */
  url: string;
  /** Where this machine's own processes dial. */
  localUrl: string;
  /** The names that it answers to. */
  hosts: string[];
  /** What to trust at `url`, if not the CAs that clients already do. */
  ca?: string;
  /** The same for `localUrl`. */
  localCa?: string;
}

const loopbackNames = ["localhost", "127.0.0.1", "::1"];

export function isLoopback(host: string): boolean {
  return loopbackNames.includes(host) || /^127\.\d+\.\d+\.\d+$/.test(host);
}

export const isWildcard = (host: string): boolean => host === "0.0.0.0" || host === "::";

function outsideAddresses(): string[] {
  const all = Object.values(networkInterfaces()).flatMap((addresses) => addresses ?? []);
  return all
    .filter(({ internal, scopeid }) => !internal && !scopeid)
    .sort((a, b) => a.family.localeCompare(b.family))
    .map(({ address }) => address);
}

export function parsePublicUrl(publicUrl: string): URL {
  const url = URL.canParse(publicUrl) ? new URL(publicUrl) : undefined;
  if (url && /^https?:$/.test(url.protocol) && url.pathname === "/") return url;
  throw new BatonError(
    "invalid",
    `--public-url takes an address with no path, such as https://baton.example.com, not "${publicUrl}".`,
  );
}

export function hostNames(host: string, publicUrl?: URL): string[] {
  const own = isLoopback(host) ? [] : [hostname().toLowerCase(), ...outsideAddresses()];
  const named = publicUrl ? [publicUrl.hostname.replace(/^\[|\]$/g, "")] : [];
  return [...new Set([...named, ...(isWildcard(host) ? [] : [host]), ...own, ...loopbackNames])];
}

export function addressOf(listener: { host: string; port: number; secure: boolean }, publicUrl?: URL): Address {
  const { host, port, secure } = listener;
  const urlAt = (name: string): string =>
    new URL(`${secure ? "https" : "http"}://${isIPv6(name) ? `[${name}]` : name}:${port}`).origin;
  const localUrl = urlAt(isWildcard(host) ? "localhost" : host);
  const [outside] = isWildcard(host) ? outsideAddresses() : [];
  return {
    url: publicUrl?.origin ?? (outside ? urlAt(outside) : localUrl),
    localUrl,
    hosts: hostNames(host, publicUrl),
  };
}
