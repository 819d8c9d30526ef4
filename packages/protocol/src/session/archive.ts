import { BatonError, messageOf } from "../errors.ts";
import { Session } from "../gen/baton/v1/session.ts";
import { type Event, eventFromJson, hasBody } from "./events.ts";

/** A session as one JSON file: what `session export` prints and what a snapshot holds. */
export interface Archive {
  session: Session;
  /** The whole log, from `seq` 1. */
  records: Event[];
}

const format = "baton-session";
const formatVersion = 1;

/** Takes each record already as JSON, so that a writer that saves often encodes each one once. */
export function archiveText(session: Session, recordsJson: readonly string[]): string {
  const opening = JSON.stringify({ format, version: formatVersion, session }).slice(0, -1);
  return `${opening},"records":[\n${recordsJson.join(",\n")}\n]}\n`;
}

/** The same in parts, with the session last, so that a file grows at its end. */
export const archiveParts = {
  opening: `${JSON.stringify({ format, version: formatVersion }).slice(0, -1)},"records":[`,
  record: (record: Event, place: number): string => `${place === 1 ? "" : ","}\n${JSON.stringify(record)}`,
  closing: (session: Session): string => `\n],"session":${JSON.stringify(session)}}\n`,
};

export function checkArchive({ session, records }: Archive): void {
  const misplaced = records.findIndex((record, index) => record.seq !== index + 1 || record.sessionId !== session.id);
  if (misplaced >= 0) throw new BatonError("invalid", `record ${misplaced + 1} is missing`);
  const unreadable = records.findIndex((record) => !hasBody(record));
  if (unreadable >= 0)
    throw new BatonError("invalid", `record ${unreadable + 1} is of a type that this Baton doesn't know`);
  if (records.length !== session.head)
    throw new BatonError("invalid", `it holds ${records.length} of ${session.head} records`);
}

/** `name` is how the message of a damaged one refers to it. */
export function parseArchive(text: string, name: string): Archive {
  try {
    const json = JSON.parse(text);
    if (json?.format !== format) throw new Error("it is not a Baton session");
    if (json.version !== formatVersion) throw new Error(`its format version is ${json.version}, not ${formatVersion}`);
    const session = Session.fromJSON(json.session);
    const records: Event[] = json.records.map(eventFromJson);
    checkArchive({ session, records });
    return { session, records };
  } catch (cause) {
    throw new BatonError("invalid", `${name} is damaged: ${messageOf(cause)}. It was left as it is.`, { cause });
  }
}
