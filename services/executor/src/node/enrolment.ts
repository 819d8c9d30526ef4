import { randomBytes } from "node:crypto";
import { mkdirSync, readFileSync, renameSync } from "node:fs";
import { join } from "node:path";
import { replaceFileSync } from "@baton/config/replace-file";
import { BatonError, parseToken } from "@baton/protocol";
import { createUser, fromSeed } from "@nats-io/nkeys";
import { callByHttp } from "../link/calls.ts";
import { CoordinatorHttp } from "../link/http.ts";

/** What a home keeps so that it can run its node again. */
export interface NodeIdentity {
  name: string;
  nodeId: string;
  /** The address in the invite. */
  url: string;
  /** Other coordinators' addresses, as last heard. */
  urls: string[];
  ca?: string;
  secret: string;
  natsSeed: string;
  /** The number of the last boot. */
  boot: number;
}

const fileOf = (home: string): string => join(home, "node.json");

function read(file: string): NodeIdentity | undefined {
  try {
    return JSON.parse(readFileSync(file, "utf8"));
  } catch (cause) {
    if ((cause as NodeJS.ErrnoException).code === "ENOENT") return undefined;
    throw new BatonError("invalid", `${file} can't be read. Remove it, and join with a new invite.`, { cause });
  }
}

function write(file: string, identity: NodeIdentity): void {
  replaceFileSync(file, JSON.stringify(identity, null, 2));
}

export function readEnrolment(home: string): NodeIdentity | undefined {
  return read(fileOf(home));
}

export function saveEnrolment(home: string, identity: NodeIdentity): void {
  write(fileOf(home), identity);
}

/** Gives the home's node its next boot number. `name`, if given, must be the one that it enrolled under. */
export function nextBoot(home: string, name: string | undefined, nowMs: number): NodeIdentity {
  const enrolled = readEnrolment(home);
  if (!enrolled)
    throw new BatonError("invalid", "This home has no node. Get a command to paste from `baton node invite`.");
  if (name !== undefined && name !== enrolled.name) {
    const message = `This home's node is named ${enrolled.name}. For another name, remove that node and join with a new invite.`;
    throw new BatonError("invalid", message);
  }
  const identity = { ...enrolled, boot: Math.max(enrolled.boot + 1, nowMs) };
  saveEnrolment(home, identity);
  return identity;
}

/** Trades an invite for a place in the cluster. If the reply is lost, calling again finishes the same enrolment. */
export async function enrol({
  home,
  token,
  name,
}: {
  home: string;
  token: string;
  name: string;
}): Promise<NodeIdentity> {
  const invite = parseToken(token);
  const pendingFile = `${fileOf(home)}.pending`;
  const earlier = read(pendingFile);
  const pending: NodeIdentity = {
    name,
    nodeId: "",
    url: invite.url,
    urls: [],
    ca: invite.ca,
    boot: 0,
    secret: earlier?.url === invite.url ? earlier.secret : randomBytes(24).toString("hex"),
    natsSeed: earlier?.url === invite.url ? earlier.natsSeed : new TextDecoder().decode(createUser().getSeed()),
  };
  mkdirSync(home, { recursive: true, mode: 0o700 });
  write(pendingFile, pending);

  const http = new CoordinatorHttp([invite.url], invite);
  try {
    const natsPublicKey = fromSeed(new TextEncoder().encode(pending.natsSeed)).getPublicKey();
    const request = { name, secret: pending.secret, natsPublicKey };
    const identity = { ...pending, ...(await callByHttp(http, "enrol", request)) };
    write(pendingFile, identity);
    renameSync(pendingFile, fileOf(home));
    return identity;
  } finally {
    await http.close();
  }
}
