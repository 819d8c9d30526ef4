import { X509Certificate } from "node:crypto";
import { isIP } from "node:net";
import { createSecureContext, type TlsOptions } from "node:tls";
import { BatonError, messageOf } from "@baton/protocol";
import { type Address, addressOf, hostNames, isLoopback, isWildcard, parsePublicUrl } from "../address.ts";
import type { KeyPairPem } from "../store/identity.ts";
import type { Store } from "../store/store.ts";

export interface EntranceOptions {
  host: string;
  publicUrl?: string;
  /** Without it, any address but loopback gets a certificate from the cluster's own CA. False is plain HTTP there too. */
  tls?: KeyPairPem | false;
  /** What tokens pin, if not the listener's own CA: a PEM, or "system" for the CAs that clients already trust. */
  publicCa?: string;
}

/** How the listener is secured, and what those who dial it must trust. */
export interface Entrance {
  tls?: TlsOptions;
  addressAt(port: number): Address;
}

function certificatesIn(pem: string, flag: string): [X509Certificate, ...X509Certificate[]] {
  const [first = "", ...rest] = pem.match(/-+BEGIN CERTIFICATE-+[^-]+-+END CERTIFICATE-+/g) ?? [];
  try {
    return [new X509Certificate(first), ...rest.map((block) => new X509Certificate(block))];
  } catch (cause) {
    throw new BatonError("invalid", `${flag} holds no certificate in PEM format.`, { cause });
  }
}

function covers(certificate: X509Certificate, url: string): boolean {
  const name = new URL(url).hostname.replace(/^\[|\]$/g, "");
  return (isIP(name) ? certificate.checkIP(name) : certificate.checkHost(name)) !== undefined;
}

/** Only certificates go into a token, even if the file holds a key too. */
function pinFor({ publicCa }: EntranceOptions, url: string, listenerCa?: string): string | undefined {
  if (publicCa === "system" || url.startsWith("http:")) return undefined;
  return publicCa === undefined ? listenerCa : certificatesIn(publicCa, "--public-ca").join("");
}

async function issue(store: Store, hosts: string[]): Promise<[KeyPairPem, ca: string]> {
  const { ca, ...pair } = await (await import("../auth/certificates.ts")).issueCertificate(store, hosts);
  return [pair, ca];
}

/** A user's certificate seldom names `localhost`, so this machine's own processes are shown one from the cluster's CA. */
async function withOwnCertificate(
  store: Store,
  options: EntranceOptions,
  own: KeyPairPem,
  publicUrl?: URL,
): Promise<Entrance> {
  const { host } = options;
  const chain = certificatesIn(own.cert, "--tls-cert");
  const [leaf] = chain;
  try {
    createSecureContext(own);
  } catch (cause) {
    throw new BatonError("invalid", `--tls-key is not the unencrypted key of --tls-cert: ${messageOf(cause)}.`, {
      cause,
    });
  }
  const root = chain.find((certificate) => certificate.verify(certificate.publicKey))?.toString();
  const { url } = addressOf({ host, port: 443, secure: true }, publicUrl);
  if (!publicUrl && !covers(leaf, url)) {
    const names = leaf.subjectAltName ?? leaf.subject;
    const message = `The certificate is for ${names}, and not for ${new URL(url).hostname}. Pass its name and the port as --public-url.`;
    throw new BatonError("invalid", message);
  }
  const ownCa = covers(leaf, url) ? pinFor(options, url, root) : root;
  const [localPair, clusterCa] = await issue(store, ["localhost"]);
  const localContext = createSecureContext(localPair);
  const servesLocalhost = !covers(leaf, "https://localhost") && (isWildcard(host) || isLoopback(host));
  return {
    tls: {
      ...own,
      SNICallback: (name, use): void => use(null, servesLocalhost && name === "localhost" ? localContext : undefined),
    },
    addressAt(port): Address {
      const address = addressOf({ host, port, secure: true }, publicUrl);
      const ca = pinFor(options, address.url, root);
      if (covers(leaf, address.localUrl)) return { ...address, ca, localCa: ownCa };
      if (servesLocalhost) return { ...address, ca, localUrl: `https://localhost:${port}`, localCa: clusterCa };
      return { ...address, ca, localUrl: address.url, localCa: ca };
    },
  };
}

export async function planEntrance(store: Store, options: EntranceOptions): Promise<Entrance> {
  const { host, tls } = options;
  const publicUrl = options.publicUrl === undefined ? undefined : parsePublicUrl(options.publicUrl);
  if (options.publicCa && options.publicCa !== "system") certificatesIn(options.publicCa, "--public-ca");
  if (tls) return withOwnCertificate(store, options, tls, publicUrl);
  const [pair, localCa] = tls === false || isLoopback(host) ? [] : await issue(store, hostNames(host, publicUrl));
  return {
    tls: pair,
    addressAt(port): Address {
      const address = addressOf({ host, port, secure: pair !== undefined }, publicUrl);
      return { ...address, ca: pinFor(options, address.url, localCa), localCa };
    },
  };
}
