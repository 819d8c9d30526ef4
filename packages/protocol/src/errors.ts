/** Each code with its gRPC and HTTP status. */
export const errorStatuses = {
  invalid: { grpc: 3, http: 400 },
  unauthenticated: { grpc: 16, http: 401 },
  forbidden: { grpc: 7, http: 403 },
  not_found: { grpc: 5, http: 404 },
  /** The request is well formed, but the present state doesn't allow it. */
  conflict: { grpc: 9, http: 409 },
  /** Repeat the request with the user's consent. */
  needs_consent: { grpc: 9, http: 409 },
  /** The files can't be rewound. The conversation alone may be. */
  no_history: { grpc: 9, http: 409 },
  /** The disk that holds the packs is full. */
  disk_full: { grpc: 9, http: 409 },
  not_held: { grpc: 9, http: 409 },
  too_large: { grpc: 8, http: 413 },
  reply_too_large: { grpc: 8, http: 413 },
  rate_limited: { grpc: 8, http: 429 },
  /** A daily budget is spent. Not 429, which agents would retry for minutes. */
  over_budget: { grpc: 8, http: 402 },
  /** The same request may succeed later. */
  unavailable: { grpc: 14, http: 503 },
  internal: { grpc: 13, http: 500 },
} as const;

export type ErrorCode = keyof typeof errorStatuses;

/** A fault whose message is written for the user: it names the cause and the next step. */
export class BatonError extends Error {
  override name = "BatonError";
  readonly code: ErrorCode;

  constructor(code: ErrorCode, message: string, options?: ErrorOptions) {
    super(message, options);
    this.code = code;
  }
}

export function hasCode(error: unknown, ...codes: ErrorCode[]): error is BatonError {
  return error instanceof BatonError && codes.includes(error.code);
}

/** Whether a full disk, here or at the coordinator, is the error or one of its causes. */
export function isOutOfSpace(error: unknown): boolean {
  const { code = "", cause } = (error ?? {}) as { code?: string; cause?: unknown };
  return ["disk_full", "ENOSPC", "EDQUOT"].includes(code) || (cause !== undefined && isOutOfSpace(cause));
}

/** Rebuilds an error that crossed the wire. */
export function errorFromWire(code: string, message: string): BatonError {
  return new BatonError(Object.hasOwn(errorStatuses, code) ? (code as ErrorCode) : "internal", message);
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** Reads a failed HTTP response: Baton's own `{code, message}`, or whatever a proxy in between has said. */
export function errorFromResponse(status: number, body: string): BatonError {
  try {
    const { code, message } = JSON.parse(body);
    if (typeof code === "string" && typeof message === "string") return errorFromWire(code, message);
  } catch {
    // Not Baton's.
  }
  const code = status === 413 ? "too_large" : status >= 500 ? "unavailable" : "internal";
  return new BatonError(code, `A server in front of the coordinator answered with HTTP ${status}.`);
}

/** Wraps a failure of the network. An error that the coordinator itself sent passes through. */
export function unreachable(url: string, cause: unknown, proxy?: URL): BatonError {
  if (cause instanceof BatonError) return cause;
  const detail = /E[A-Z]{4,}|[^.:]*certificate[^.]*/.exec(messageOf(cause))?.[0].trim();
  const advice = proxy ? `, and that HTTPS_PROXY (${proxy.host}) reaches it. If not, add it to NO_PROXY` : "";
  const message = `Can't reach the coordinator at ${url}${detail ? ` (${detail})` : ""}. Check that \`baton up\` is running there${advice}.`;
  return new BatonError("unavailable", message, { cause });
}
