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
 * The resolver to dial `url` with. It judges the very addresses that the socket gets, so a name can't answer one thing
 * to the check and another to the connection. An address written in the URL is never looked up, and is judged here.
 */
export function guardedLookup(url: URL, allowHosts: readonly string[]): LookupFunction | undefined {
  const host = url.hostname.replace(/^\[|\]$/g, "");
  const names = [host, url.hostname, `${url.hostname}:${url.port || (url.protocol === "https:" ? 443 : 80)}`];
  if (names.some((name) => allowHosts.includes(name))) return undefined;
  const refusal = (): Error =>
    new Error(
      `${url.hostname} is a private address, which web_fetch doesn't reach. ` +
        "The user can list it under web_fetch.allow_hosts in the node's config.yaml.",
    );
  if (isIP(host) && !isPublicAddress(host)) throw refusal();
  return (name, options, callback) =>
    lookup(name, options, (error, found, family) => {
      if (error) return callback(error, "");
      const addresses = typeof found === "string" ? [found] : found.map(({ address }) => address);
      callback(addresses.every(isPublicAddress) ? null : refusal(), found, family);
    });
}
