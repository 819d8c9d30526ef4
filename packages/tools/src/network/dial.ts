import { lookup } from "node:dns/promises";
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { connect, isIP, type LookupFunction, type Socket } from "node:net";
import { canonicalAddress, isLoopback, isPublicAddress } from "@baton/config/address";

export interface Destination {
  /** A name in lower case, or an address without brackets. */
  host: string;
  port: number;
}

/** A connection that the session's rules or its user refused. The message is for the command and the model. */
export class Refusal extends Error {}

export interface HostJudge {
  /** Rejects with a `Refusal` unless a rule or a person allows it. `name` is what resolved to this address. */
  admit(destination: Destination, name?: string): Promise<void>;
  /** Throws a `Refusal` if a deny rule covers it. */
  checkDenied(destination: Destination): void;
}

/** Undefined if it is no `host:port`. Each host has one spelling, so `0x7f.1` or `Example.com.` slips past no rule. */
export function parseAuthority(authority: string): Destination | undefined {
  const [, written, port] = /^([\w.-]{1,254}|\[[\da-f:.]+\]):(\d{1,5})$/i.exec(authority) ?? [];
  const name = URL.parse(`http://${written ?? ""}`)?.hostname.replace(/^\[|\]$|\.$/g, "");
  if (!name || !(Number(port) > 0 && Number(port) < 65_536)) return undefined;
  return { host: isIP(name) ? canonicalAddress(name) : name, port: Number(port) };
}

export function authorityOf({ host, port }: Destination): string {
  return `${host.includes(":") ? `[${host}]` : host}:${port}`;
}

/**
 * The name is judged before it is looked up, since a query can carry data out. The socket then gets only the addresses
 * that were judged, so a name can't pass and then resolve differently.
 */
export async function dial(destination: Destination, judge: HostJudge): Promise<Socket> {
  const { host, port } = destination;
  await judge.admit(destination);
  const found = isIP(host) ? [] : await lookup(host, { all: true });
  const addresses = found.map(({ address }) => canonicalAddress(address));
  for (const address of addresses) judge.checkDenied({ host: address, port });
  const isExpected = (address: string): boolean =>
    isPublicAddress(address) || (host === "localhost" && isLoopback(address));
  const expected = addresses.filter(isExpected);
  // Allowing a name doesn't allow a private address, which whoever owns the name could point it at.
  const allowed = expected.length > 0 ? expected : addresses.slice(0, 1);
  if (expected.length === 0) for (const address of allowed) await judge.admit({ host: address, port }, host);
  const judged = allowed.map((address) => ({ address, family: isIP(address) }));
  const pinned: LookupFunction = (_name, _options, callback) => callback(null, judged);
  const socket = connect({ host, port, lookup: pinned, autoSelectFamily: true, noDelay: true });
  await once(socket, "connect");
  return socket;
}

/** Whether a program on this machine listens on the port. It makes no connection. */
export async function isListening(port: number): Promise<boolean> {
  const tables = await Promise.all(
    ["tcp", "tcp6"].map((name) => readFile(`/proc/net/${name}`, "utf8").catch(() => "")),
  );
  return new RegExp(`:${port.toString(16).padStart(4, "0")} 0+:0000 0A `, "i").test(tables.join(""));
}
