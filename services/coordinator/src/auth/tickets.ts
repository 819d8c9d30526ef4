import { createHmac, timingSafeEqual } from "node:crypto";
import type { Identity } from "../store/identity.ts";

const ticketLifeMs = 120_000;

function sign({ secret }: Identity, expiresAtMs: string, claim: string): Buffer {
  return createHmac("sha256", secret).update(`${expiresAtMs} ${claim}`).digest();
}

/** Lets its bearer do, at any coordinator and for two minutes, the one thing that `claim` names. */
export function issueTicket(identity: Identity, claim: string, nowMs: number): string {
  const expiresAtMs = String(Math.floor(nowMs) + ticketLifeMs);
  return `${expiresAtMs}.${sign(identity, expiresAtMs, claim).toString("hex")}`;
}

export function ticketAllows(identity: Identity, ticket: string, claim: string, nowMs: number): boolean {
  const [, expiresAtMs = "0", signature] = /^(\d+)\.([0-9a-f]{64})$/.exec(ticket) ?? [];
  if (!signature || Number(expiresAtMs) < nowMs) return false;
  return timingSafeEqual(Buffer.from(signature, "hex"), sign(identity, expiresAtMs, claim));
}
