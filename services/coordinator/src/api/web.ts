import { existsSync } from "node:fs";
import type { IncomingMessage, ServerResponse } from "node:http";
import sirv from "sirv";

/** Nothing loads from, or is sent to, another host; no inline script runs. */
const policy = [
  "default-src 'self'",
  // Attachments are shown from memory, and the style sheet for maths holds a drawing.
  "img-src 'self' blob: data:",
  "object-src 'none'",
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
].join("; ");

type Serve = (request: IncomingMessage, response: ServerResponse, next: () => void) => void;

/** The built web app. Any path that names no file gets its page. */
export function webApp(dir: string | undefined): Serve {
  if (!dir || !existsSync(dir)) return (_request, _response, next) => next();
  return sirv(dir, {
    single: true,
    etag: true,
    gzip: true,
    brotli: true,
    setHeaders(response, path): void {
      response.setHeader("content-security-policy", policy);
      response.setHeader("referrer-policy", "no-referrer");
      response.setHeader(
        "cache-control",
        path.startsWith("/assets/") ? "private, max-age=31536000, immutable" : "no-cache",
      );
    },
  });
}
