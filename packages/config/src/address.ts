import { lookup } from "node:dns";
import { isIP, type LookupFunction } from "node:net";
import ipaddr from "ipaddr.js";

const globalUnicast = ipaddr.IPv6.parseCIDR("2000::/3");
const nat64 = ipaddr.IPv6.parseCIDR("64:ff9b::/96");

/** Whether an IP address belongs to the open internet. */
export function isPublicAddress(text: string): boolean {
  const address = ipaddr.process(text);
  if (!(address instanceof ipaddr.IPv6)) return address.range() === "unicast";
  // On an IPv6-only network, every IPv4 site has such an address.
  if (address.match(nat64)) return ipaddr.fromByteArray(address.toByteArray().slice(12)).range() === "unicast";
  return address.range() === "unicast" && address.match(globalUnicast);
}

/**
 * A resolver for `url` that refuses private addresses. It judges the addresses that the socket gets, so a name can't
 * pass the check and then resolve differently. An address written in the URL is never looked up, so it is judged here.
 */
export function publicLookup(url: URL, refusal: () => Error): LookupFunction {
  const host = url.hostname.replace(/^\[|\]$/g, "");
  if (isIP(host) && !isPublicAddress(host)) throw refusal();
  return (name, options, callback) =>
    lookup(name, options, (error, found, family) => {
      if (error) return callback(error, "");
      const addresses = typeof found === "string" ? [found] : found.map(({ address }) => address);
      callback(addresses.every(isPublicAddress) ? null : refusal(), found, family);
    });
}

/** One spelling for each address, with an IPv4 one taken out of its IPv6 wrapper. */
export function canonicalAddress(text: string): string {
  return ipaddr.process(text).toString();
}

/** False of a name. */
export function isLoopback(host: string): boolean {
  return isIP(host) !== 0 && ["loopback", "unspecified"].includes(ipaddr.process(host).range());
}

/** `range` is an address or a CIDR block. Any other text holds no address. */
export function isInRange(text: string, range: string): boolean {
  const address = ipaddr.process(text);
  if (isIP(range)) return canonicalAddress(range) === address.toString();
  const block = ipaddr.isValidCIDR(range) ? ipaddr.parseCIDR(range) : undefined;
  return block?.[0].kind() === address.kind() && address.match(block);
}
