/** The version of `link.proto` as a whole. It changes only if a node of the last release can no longer work. */
export const linkProtocol = "link-2";

/**
 * What a node of this release can do and an older one may not, each with the words that tell a user what the older one
 * lacks. Add an entry with any feature that a node would silently get wrong if it were too old, and make placement ask
 * for it in `capabilitiesNeeded`. A name is never reused.
 */
export const capabilities = {
  [linkProtocol]: "this cluster's protocol",
  "deny-rules": "deny rules",
  secrets: "secrets",
  guests: "confining other users' sessions",
  streams: "shells, forwards and /ps",
} as const;

export type Capability = keyof typeof capabilities;

export const nodeCapabilities = Object.keys(capabilities) as readonly Capability[];

/** What a coordinator of this release offers its nodes. */
export const coordinatorCapabilities: readonly string[] = [linkProtocol];
