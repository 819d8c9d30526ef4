import { BlockList, isIP } from "node:net";
import { BatonError, isLoopbackUrl } from "@baton/protocol";

/** Whether one entry of `NO_PROXY` covers the host: as `*`, a domain with its subdomains, an address or a CIDR range. */
function covers(entry: string, host: string, port: string): boolean {
  const [address = "", bits = ""] = entry.split("/");
  if (isIP(address) && isIP(address) === isIP(host)) {
    const family = isIP(host) === 4 ? "ipv4" : "ipv6";
    const allBits = family === "ipv4" ? 32 : 128;
    const range = new BlockList();
    range.addSubnet(address, /^\d+$/.test(bits) ? Math.min(Number(bits), allBits) : allBits, family);
    return range.check(host, family);
  }
  const domain = entry.replace(/^\*?\./, "").replace(new RegExp(`:${port}$`), "");
  return entry === "*" || host === domain || host.endsWith(`.${domain}`);
}

/**
 * The proxy through which a coordinator at `url` is reached, if any. gRPC, undici and ws each read the environment
 * differently or not at all, and one program's connections must all go the same way, so each is given this answer.
 */
export function proxyFor(url: string, env: NodeJS.ProcessEnv = process.env): URL | undefined {
  const { protocol, hostname, port } = new URL(url);
  const proxy = env.https_proxy || env.HTTPS_PROXY;
  // A plain connection would show its token to the proxy, and a loopback address means another machine there.
  if (!proxy || protocol !== "https:" || isLoopbackUrl(url)) return undefined;
  const exempt = (env.no_proxy || env.NO_PROXY || "").toLowerCase().match(/[^\s,]+/g) ?? [];
  if (exempt.some((entry) => covers(entry, hostname.replace(/^\[|\]$/g, ""), port || "443"))) return undefined;
  const address = proxy.includes("://") ? proxy : `http://${proxy}`;
  if (URL.canParse(address) && new URL(address).protocol === "http:") return new URL(address);
  throw new BatonError(
    "invalid",
    `HTTPS_PROXY must be like http://HOST:PORT. Correct it, or add ${hostname} to NO_PROXY.`,
  );
}
