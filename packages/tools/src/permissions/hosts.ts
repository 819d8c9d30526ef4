import { isIP } from "node:net";
import { isInRange, isPublicAddress } from "@baton/config/address";
import { parseHostPattern } from "@baton/protocol";
import { authorityOf, type Destination } from "../network/dial.ts";
import { matchesWildcards } from "./patterns.ts";

export function isPrivateHost(host: string): boolean {
  return isIP(host) ? !isPublicAddress(host) : host === "localhost";
}

/** `*` covers every host. Any other wildcard covers only names, so that `10.*` can't be met by `10.example.com`'s owner. */
export function matchesHost(pattern: string, { host, port }: Destination): boolean {
  const wanted = parseHostPattern(pattern);
  if (!wanted || (wanted.port !== undefined && wanted.port !== port)) return false;
  if (wanted.host === "*") return true;
  return isIP(host) ? isInRange(host, wanted.host) : matchesWildcards(wanted.host, host);
}

/** No wildcard opens a private address: a rule must name it, or its range. */
export function allowsHost(pattern: string, destination: Destination): boolean {
  return matchesHost(pattern, destination) && !(pattern.includes("*") && isPrivateHost(destination.host));
}

export function patternForHost(destination: Destination): string {
  const isWeb = [80, 443].includes(destination.port) && !isPrivateHost(destination.host);
  return isWeb ? destination.host : authorityOf(destination);
}
