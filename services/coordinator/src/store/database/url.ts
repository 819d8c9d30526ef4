// A database URL means what it means to libpq. The driver differs: it sends parameters that it doesn't know to the
// server as settings, reads `+` as a space, and lets `sslrootcert` change `sslmode`.
import { existsSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import type { ConnectionOptions, SecureVersion } from "node:tls";
import { BatonError, messageOf } from "@baton/protocol";
import postgres from "postgres";

export type Tls = false | "prefer" | ConnectionOptions;

export interface Target {
  /** The URL with only the parameters that the driver reads as libpq does. */
  url: string;
  /** `HOST:PORT/DATABASE`, with no password. */
  description: string;
  /** The ways to connect, in the order to try them. */
  tls: Tls[];
  applicationName: string;
  /** Command-line options for the server. */
  options?: string;
  connectTimeoutSeconds: number;
  /** 0 turns keepalives off. */
  keepaliveSeconds: number;
}

const passedToDriver = [
  ...["host", "port", "dbname", "user", "password"],
  ...["channel_binding", "require_auth", "sslnegotiation", "target_session_attrs"],
];

/** Each with the variable that stands in for it. */
const readHere = {
  application_name: "PGAPPNAME",
  fallback_application_name: "",
  options: "PGOPTIONS",
  connect_timeout: "PGCONNECT_TIMEOUT",
  keepalives: "",
  keepalives_idle: "",
  ssl: "",
  sslmode: "PGSSLMODE",
  sslrootcert: "PGSSLROOTCERT",
  sslcrl: "PGSSLCRL",
  sslcert: "PGSSLCERT",
  sslkey: "PGSSLKEY",
  sslpassword: "",
  ssl_min_protocol_version: "PGSSLMINPROTOCOLVERSION",
  ssl_max_protocol_version: "PGSSLMAXPROTOCOLVERSION",
};
type Settings = Partial<Record<keyof typeof readHere, string>>;

/** Values of other libpq parameters that ask for what the driver does anyway. */
const harmless: Record<string, string[]> = {
  client_encoding: ["utf8", "utf-8", "auto"],
  gssencmode: ["disable", "prefer"],
  load_balance_hosts: ["disable"],
  sslcertmode: ["allow"],
  sslcompression: ["0"],
  sslsni: ["1"],
};

const sslModes = ["disable", "allow", "prefer", "require", "verify-ca", "verify-full"];

const invalid = (problem: string, cause?: unknown): BatonError =>
  new BatonError("invalid", `Can't use the database URL: ${problem}.`, { cause });

function splitParameters(query: string, env: NodeJS.ProcessEnv): { settings: Settings; passed: string[] } {
  const settings: Record<string, string | undefined> = {};
  for (const [name, variable] of Object.entries(readHere)) settings[name] = env[variable] || undefined;
  const passed: string[] = [];
  for (const pair of query.split("&").filter(Boolean)) {
    const [name = "", value] = pair.split(/=(.*)/s, 2).map(decodeURIComponent);
    if (value === undefined) throw invalid(`${name} has no value`);
    if (passedToDriver.includes(name)) passed.push(`${name}=${encodeURIComponent(value)}`);
    else if (Object.hasOwn(readHere, name)) settings[name] = value || undefined;
    else if (!Object.hasOwn(harmless, name)) throw invalid(`Baton doesn't support the parameter ${name}`);
    else if (!harmless[name]?.includes(value.toLowerCase())) throw invalid(`Baton doesn't support ${name}=${value}`);
  }
  if (settings.ssl && settings.ssl !== "true") throw invalid(`ssl=${settings.ssl} means nothing. Use sslmode`);
  if (settings.ssl && !/(^|&)sslmode=/.test(query)) settings.sslmode = "require";
  return { settings, passed };
}

/** A file that is named must exist. Otherwise libpq's default is used, if it exists. */
function readPem(named: string | undefined, home: string, usual: string): Buffer | undefined {
  const path = named ?? join(home, ".postgresql", usual);
  return named || existsSync(path) ? readFileSync(path) : undefined;
}

function defaultSslMode({ sslrootcert, sslcert }: Settings, isLocal: boolean): string {
  if (sslrootcert === "system") return "verify-full";
  // libpq would fall back to plain text, which nobody who names a certificate wants.
  if (sslrootcert || sslcert) return "require";
  return isLocal ? "allow" : "prefer";
}

function tlsAttempts(settings: Settings, isLocal: boolean, home: string): Tls[] {
  const { sslrootcert, sslmode = defaultSslMode(settings, isLocal) } = settings;
  if (!sslModes.includes(sslmode)) throw invalid(`sslmode is ${sslmode}, and not one of ${sslModes.join(", ")}`);
  if (sslrootcert === "system" && sslmode !== "verify-full") throw invalid("sslrootcert=system needs verify-full");
  if (sslmode === "disable") return [false];
  const ca = sslrootcert === "system" ? undefined : readPem(sslrootcert, home, "root.crt");
  if (sslmode === "verify-ca" && !ca) throw invalid("sslmode=verify-ca needs sslrootcert=FILE");
  const cert = readPem(settings.sslcert, home, "postgresql.crt");
  const chosen: ConnectionOptions = {
    ca,
    cert,
    key: cert && readPem(settings.sslkey, home, "postgresql.key"),
    crl: ca && readPem(settings.sslcrl, home, "root.crl"),
    passphrase: settings.sslpassword,
    minVersion: settings.ssl_min_protocol_version as SecureVersion | undefined,
    maxVersion: settings.ssl_max_protocol_version as SecureVersion | undefined,
  };
  if (sslmode === "verify-full") return [chosen];
  // Given a CA, every mode checks the certificate against it, but not the host's name.
  const tls = { ...chosen, ...(ca ? { checkServerIdentity: (): undefined => {} } : { rejectUnauthorized: false }) };
  if (sslmode === "require" || sslmode === "verify-ca") return [tls];
  // The driver's own "prefer" chooses anew for each connection, but takes no certificates.
  const optional = Object.values(chosen).some(Boolean) ? tls : "prefer";
  return sslmode === "allow" ? [false, optional] : [optional, false];
}

function wholeNumber(settings: Settings, name: keyof Settings, usual: number): number {
  const text = settings[name] ?? String(usual);
  if (!/^-?\d+$/.test(text)) throw invalid(`${name} is ${text}, and not a whole number`);
  return Math.max(Number(text), 0);
}

export function parseDatabaseUrl(given: string, env: NodeJS.ProcessEnv = process.env): Target {
  if (!/^postgres(ql)?:\/\//.test(given)) {
    throw new BatonError("invalid", "A database URL looks like postgres://USER:PASSWORD@HOST:5432/DATABASE.");
  }
  // The driver would take the user and the start of the password for a host.
  if (/^\w+:\/\/[^@?]*(\/[^?]*|\?[^=]*)@/.test(given)) {
    throw new BatonError("invalid", "In a database URL, write a password's / as %2F and its ? as %3F.");
  }
  try {
    const [base, query = ""] = given.split(/\?(.*)/s, 2);
    const { settings, passed } = splitParameters(query, env);
    const url = `${base}?${passed.join("&")}`;
    // This only reads the URL: the driver dials at the first query.
    const { path, host, port, database } = postgres(url).options;
    const isLocal = host.every((name) => /^(localhost|::1|127(\.\d+){3})$/.test(name));
    return {
      url,
      description: `${host[0]}:${port[0]}/${database}`,
      tls: path ? [false] : tlsAttempts(settings, isLocal, env.HOME ?? homedir()),
      applicationName: settings.application_name ?? settings.fallback_application_name ?? "baton",
      options: settings.options,
      connectTimeoutSeconds: wholeNumber(settings, "connect_timeout", 10),
      keepaliveSeconds: wholeNumber(settings, "keepalives", 1) && (wholeNumber(settings, "keepalives_idle", 0) || 60),
    };
  } catch (cause) {
    throw cause instanceof BatonError ? cause : invalid(messageOf(cause), cause);
  }
}
