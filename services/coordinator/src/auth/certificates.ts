import { createPrivateKey, KeyObject, webcrypto } from "node:crypto";
import { isIP } from "node:net";
import * as x509 from "@peculiar/x509";
import type { Ca, KeyPairPem } from "../store/identity.ts";
import type { Store } from "../store/store.ts";

const algorithm = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" };
const dayMs = 86_400_000;

async function newKeys(): Promise<{ keys: webcrypto.CryptoKeyPair; key: string }> {
  const keys = await webcrypto.subtle.generateKey(algorithm, true, ["sign", "verify"]);
  return { keys, key: String(KeyObject.from(keys.privateKey).export({ type: "pkcs8", format: "pem" })) };
}

/** Starts a day early, for clocks that run behind. */
function validFor(days: number): { notBefore: Date; notAfter: Date } {
  return { notBefore: new Date(Date.now() - dayMs), notAfter: new Date(Date.now() + days * dayMs) };
}

function importKey(pem: string): Promise<webcrypto.CryptoKey> {
  const der = createPrivateKey(pem).export({ type: "pkcs8", format: "der" });
  return webcrypto.subtle.importKey("pkcs8", der, algorithm, false, ["sign"]);
}

/** A cluster's CAs share their name, so a certificate names its issuer by serial number too. */
async function issuedBy(ca: KeyPairPem, extensions: x509.Extension[]): Promise<IssuerFields> {
  const { subject, serialNumber: unsigned } = new x509.X509Certificate(ca.cert);
  // The library drops the zero that keeps a DER integer positive, and this extension doesn't put it back.
  const serialNumber = unsigned.replace(/^(?=[89a-f])/, "00");
  const name = new x509.GeneralNames([{ type: "dn", value: subject }]);
  return {
    issuer: subject,
    signingKey: await importKey(ca.key),
    signingAlgorithm: algorithm,
    extensions: [...extensions, new x509.AuthorityKeyIdentifierExtension({ name, serialNumber })],
  };
}

type IssuerFields = Pick<
  x509.X509CertificateCreateWithKeyParams,
  "issuer" | "signingKey" | "signingAlgorithm" | "extensions"
>;

/**
 * A CA, which `previous` vouches for, so that tokens that pin an earlier CA go on working. Both have one name, since a
 * path length of 0 admits only that kind of certificate between a CA and a server's (RFC 5280, 4.2.1.9).
 */
export async function createCa(clusterId: string, previous?: Ca): Promise<Ca> {
  const { keys, key } = await newKeys();
  const name = `CN=Baton ${clusterId.slice(0, 8)}`;
  const extensions = [
    new x509.BasicConstraintsExtension(true, 0, true),
    new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign, true),
  ];
  const life = validFor(30 * 365);
  const cert = await x509.X509CertificateGenerator.createSelfSigned({
    name,
    ...life,
    keys,
    signingAlgorithm: algorithm,
    extensions,
  });
  if (!previous) return { cert: cert.toString("pem"), key };
  const successor = await x509.X509CertificateGenerator.create({
    subject: name,
    serialNumber: cert.serialNumber,
    publicKey: keys.publicKey,
    ...life,
    ...(await issuedBy(previous, extensions)),
  });
  const former = [{ cert: previous.cert, successor: successor.toString("pem") }, ...(previous.former ?? [])];
  return { cert: cert.toString("pem"), key, former };
}

/** A certificate for `hosts`, from the cluster's CA, which is made at first need. */
export async function issueCertificate(store: Store, hosts: readonly string[]): Promise<KeyPairPem & { ca: string }> {
  if (!store.identity.ca) {
    const made = await createCa(store.identity.id);
    // Another coordinator may have been first.
    await store.keys.update((now) => ({ ...now, identity: { ca: made, ...now.identity } }));
  }
  const ca = store.identity.ca as Ca;
  const { keys, key } = await newKeys();
  const cert = await x509.X509CertificateGenerator.create({
    subject: "CN=Baton coordinator",
    // Apple's systems refuse more than 825 days. Each start issues a new one.
    ...validFor(800),
    publicKey: keys.publicKey,
    ...(await issuedBy(ca, [
      new x509.SubjectAlternativeNameExtension(hosts.map((value) => ({ type: isIP(value) ? "ip" : "dns", value }))),
      new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.serverAuth]),
    ])),
  });
  const chain = [cert.toString("pem"), ...(ca.former ?? []).map(({ successor }) => successor)];
  return { cert: chain.join("\n"), key, ca: ca.cert };
}
