// Reads a POST to a trigger's URL, as GitHub, Gitea, Forgejo or a script sends it.
import { createHmac, timingSafeEqual } from "node:crypto";
import type { IncomingHttpHeaders } from "node:http";
import { BatonError } from "@baton/protocol";
import { bearerProof } from "../auth/authenticator.ts";
import { sha256 } from "../store/identity.ts";

export interface Delivery {
  /** The same for a redelivery. Absent if the sender gave no way to tell one. */
  key?: string;
  /** Such as "issues.opened", or empty. */
  event: string;
  body: Buffer;
}

const signatureHeaders = ["x-hub-signature-256", "x-gitea-signature", "x-forgejo-signature"];
/** Gitea and Forgejo send GitHub's headers too. */
const eventHeader = "x-github-event";
const eventWord = /^[\w-]{1,64}$/;

const isSame = (a: string, b: string): boolean => timingSafeEqual(Buffer.from(sha256(a)), Buffer.from(sha256(b)));

/** Lets a request with no credential be refused before anything is read for it. */
export function requireCredential(headers: IncomingHttpHeaders): void {
  if (headers.authorization || signatureHeaders.some((name) => headers[name])) return;
  const ways = "Sign the body with it in X-Hub-Signature-256, or send it as Authorization: Bearer.";
  throw new BatonError("unauthenticated", `A trigger needs its secret. ${ways}`);
}

/** GitHub's default content type, and one of Gitea's, holds the JSON in a form's field. */
function unwrapForm(headers: IncomingHttpHeaders, body: Buffer): Buffer {
  const isForm = headers[eventHeader] && headers["content-type"]?.startsWith("application/x-www-form-urlencoded");
  const payload = isForm ? new URLSearchParams(body.toString()).get("payload") : null;
  return payload === null ? body : Buffer.from(payload);
}

function actionOf(body: Buffer): unknown {
  try {
    return JSON.parse(body.toString())?.action;
  } catch {
    return undefined;
  }
}

/** The name is shown to the model and the user, so it holds only plain words. */
function eventOf(headers: IncomingHttpHeaders, body: Buffer): string {
  const name = headers[eventHeader] ?? headers["x-gitea-event"];
  if (typeof name !== "string" || !eventWord.test(name)) return "";
  const action = actionOf(body);
  return typeof action === "string" && eventWord.test(action) ? `${name}.${action}` : name;
}

/** Throws unless the request proves that its sender has the secret. */
export function readDelivery(headers: IncomingHttpHeaders, raw: Buffer, secret: string): Delivery {
  const body = unwrapForm(headers, raw);
  const signatures = signatureHeaders.flatMap((name) => headers[name] ?? []).map((one) => one.replace(/^sha256=/, ""));
  // GitHub signs a form as it is sent, and Gitea signs the JSON inside it.
  const expected = [...new Set([raw, body])].map((bytes) => createHmac("sha256", secret).update(bytes).digest("hex"));
  const isSigned = signatures.some((given) => expected.some((digest) => isSame(given.toLowerCase(), digest)));
  if (!isSigned && !isSame(bearerProof(headers.authorization)?.secret ?? "", secret)) {
    throw new BatonError("unauthenticated", "The signature or token doesn't match this trigger's secret.");
  }
  // No signature covers a delivery's id, and Gitea gives a redelivery a new one. So these are known by their body.
  const isKnownByBody = isSigned || headers["x-gitea-delivery"];
  const key = isKnownByBody ? body : (headers["idempotency-key"] ?? headers["x-github-delivery"])?.toString();
  return { key: key ? sha256(key) : undefined, event: eventOf(headers, body), body };
}

export function isEventName(text: string): boolean {
  const words = text.split(".");
  return words.length <= 2 && words.every((word) => eventWord.test(word));
}

/** GitHub sends a ping when a webhook is made. */
export function isWanted(event: string, wanted: readonly string[]): boolean {
  if (wanted.length === 0) return event !== "ping";
  return wanted.some((name) => event === name || event.startsWith(`${name}.`));
}
