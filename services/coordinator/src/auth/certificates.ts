import { createPrivateKey, KeyObject, webcrypto } from "node:crypto";
import { isIP } from "node:net";
import * as x509 from "@peculiar/x509";
import type { KeyPairPem } from "../store/identity.ts";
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

async function createCa(clusterId: string): Promise<KeyPairPem> {
  const { keys, key } = await newKeys();
  const cert = await x509.X509CertificateGenerator.createSelfSigned({
    name: `CN=Baton ${clusterId.slice(0, 8)}`,
    ...validFor(30 * 365),
    keys,
    signingAlgorithm: algorithm,
    extensions: [
      new x509.BasicConstraintsExtension(true, 0, true),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign, true),
    ],
  });
  return { cert: cert.toString("pem"), key };
}

/** A certificate for `hosts`, from the cluster's CA, which is made at first need. */
export async function issueCertificate(store: Store, hosts: readonly string[]): Promise<KeyPairPem & { ca: string }> {
  if (!store.identity.ca) {
    const made = await createCa(store.identity.id);
    // Another coordinator may have been first.
    await store.keys.update((now) => ({ ...now, identity: { ca: made, ...now.identity } }));
  }
  const ca = store.identity.ca as KeyPairPem;
  const caKey = createPrivateKey(ca.key).export({ type: "pkcs8", format: "der" });
  const { keys, key } = await newKeys();
  const cert = await x509.X509CertificateGenerator.create({
    subject: "CN=Baton coordinator",
    issuer: new x509.X509Certificate(ca.cert).subject,
    // Apple's systems refuse more than 825 days. Each start issues a new one.
    ...validFor(800),
    publicKey: keys.publicKey,
    signingKey: await webcrypto.subtle.importKey("pkcs8", caKey, algorithm, false, ["sign"]),
    signingAlgorithm: algorithm,
    extensions: [
      new x509.SubjectAlternativeNameExtension(hosts.map((value) => ({ type: isIP(value) ? "ip" : "dns", value }))),
      new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.serverAuth]),
    ],
  });
  return { cert: cert.toString("pem"), key, ca: ca.cert };
}
