import { createHmac, randomBytes } from "node:crypto";
import type { Alert } from "../session/alerts.ts";

/** Slack's incoming webhooks show `text`, and ignore the other fields. */
export interface Message {
  text: string;
  type: `session.${Alert["event"]}` | "test";
  timestamp: string;
  data: Record<string, string | undefined>;
}

const verbs = { needs_input: "needs you", completed: "has finished", failed: "has failed" };
const secretPrefix = "whsec_";

/** Slack reads anything in angle brackets as a link or a mention. */
const escaped = (text: string): string => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

export function messageOfAlert(alert: Alert, clusterUrl: string): Message {
  const { event, sessionId, title, origin, startedBy, detail, pullRequestUrl } = alert;
  const url = sessionId ? `${clusterUrl}/s/${sessionId}` : `${clusterUrl}/automation`;
  const source = startedBy ? `, from the ${origin} ${startedBy}` : "";
  const headline = sessionId
    ? `"${title}" (session ${sessionId}${source}) ${verbs[event]}.`
    : `The ${origin} ${startedBy} could not start a session.`;
  return {
    text: escaped([headline, detail, pullRequestUrl, url].filter(Boolean).join("\n")),
    type: `session.${event}`,
    timestamp: new Date(alert.atMs).toISOString(),
    data: { sessionId, url, title, origin, startedBy, detail, pullRequestUrl },
  };
}

export function testMessage(clusterUrl: string, nowMs: number): Message {
  const text = `This is a test of notifications from Baton at ${clusterUrl}`;
  return { text, type: "test", timestamp: new Date(nowMs).toISOString(), data: { url: clusterUrl } };
}

export function newSigningSecret(): string {
  return secretPrefix + randomBytes(24).toString("base64");
}

/** The headers of the Standard Webhooks specification. Each try has the same id, and a new time. */
export function signatureHeaders(secret: string, id: string, body: string, nowMs: number): Record<string, string> {
  const seconds = String(Math.floor(nowMs / 1000));
  const key = Buffer.from(secret.slice(secretPrefix.length), "base64");
  const signature = createHmac("sha256", key).update(`${id}.${seconds}.${body}`).digest("base64");
  return { "webhook-id": id, "webhook-timestamp": seconds, "webhook-signature": `v1,${signature}` };
}
