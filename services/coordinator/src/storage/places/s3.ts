import { BatonError, limits, messageOf } from "@baton/protocol";
import { AwsClient } from "aws4fetch";
import type { Place } from "./place.ts";

type Env = Record<string, string | undefined>;

function bucketUrl(bucket: string, region: string, env: Env): string {
  const endpoint = env.AWS_ENDPOINT_URL_S3 || env.AWS_ENDPOINT_URL;
  if (endpoint) return `${endpoint.replace(/\/+$/, "")}/${bucket}`;
  const host = `s3.${region}.amazonaws.com${region.startsWith("cn-") ? ".cn" : ""}`;
  // Amazon's certificate covers only one label before the host.
  return bucket.includes(".") ? `https://${host}/${bucket}` : `https://${bucket}.${host}`;
}

/** `url` is `s3://bucket` or `s3://bucket/prefix`. */
export function s3Place(url: string, env: Env): Place {
  const { AWS_ACCESS_KEY_ID: accessKeyId, AWS_SECRET_ACCESS_KEY: secretAccessKey } = env;
  if (!accessKeyId || !secretAccessKey) {
    throw new BatonError("invalid", `Files are stored in ${url}. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.`);
  }
  const region = env.AWS_REGION || env.AWS_DEFAULT_REGION || "us-east-1";
  const sessionToken = env.AWS_SESSION_TOKEN || undefined;
  const client = new AwsClient({ accessKeyId, secretAccessKey, sessionToken, region, service: "s3", retries: 3 });
  const [bucket = "", ...prefix] = url.slice("s3://".length).split("/");
  const base = [bucketUrl(bucket, region, env), ...prefix.map(encodeURIComponent)].join("/");

  /** Resolves to the body, or to the code of an error that the caller expects. */
  async function request(file: string, init: RequestInit, expected: string[] = []): Promise<Uint8Array | string> {
    try {
      const signal = AbortSignal.timeout(limits.storage.s3TimeoutMs);
      const response = await client.fetch(`${base}/${file}.pack`, { ...init, redirect: "manual", signal });
      if (response.ok) return new Uint8Array(await response.arrayBuffer());
      const code = /<Code>(\w+)<\/Code>/.exec(await response.text())?.[1] ?? `HTTP ${response.status}`;
      if (expected.includes(code)) return code;
      throw new Error(code);
    } catch (cause) {
      const detail = messageOf((cause as Error).cause ?? cause);
      const message = `Can't use ${url} (${detail}). Check the bucket, and the coordinator's AWS_* variables.`;
      throw new BatonError("unavailable", message, { cause });
    }
  }

  return {
    name: url,
    describe: (file) => `${url}/${file}.pack`,
    write: async (file, body) => void (await request(file, { method: "PUT", body })),
    async read(file, start, end): Promise<Uint8Array | undefined> {
      const headers = { range: `bytes=${start}-${end - 1}` };
      const reply = await request(file, { headers }, ["NoSuchKey", "InvalidRange"]);
      if (reply === "NoSuchKey") return undefined;
      return typeof reply === "string" ? new Uint8Array() : reply;
    },
    remove: async (file) => void (await request(file, { method: "DELETE" }, ["NoSuchKey"])),
  };
}
