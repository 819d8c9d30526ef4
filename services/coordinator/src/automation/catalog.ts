// What schedules and triggers have in common: a name, an owner, a stored request and a list of firings.
import { BatonError, CreateRequest, encode, type Firing, limits, RunRequest } from "@baton/protocol";
import type { Registry } from "../registry/registry.ts";
import { type Actor, may, type Right, requireRole } from "../session/access.ts";
import { checkName, invalid } from "../session/checks.ts";
import { viewOf } from "../session/state.ts";
import { writeAudit } from "../store/audit.ts";
import {
  type Automation,
  countAutomations,
  deleteAutomation,
  type FiringRow,
  insertAutomation,
  listAutomations,
  type NewAutomation,
  readFirings,
} from "../store/automations.ts";
import { randomId } from "../store/identity.ts";
import { readSessions } from "../store/sessions.ts";
import { type Query, type Sql, type Store, transaction } from "../store/store.ts";

type OwnColumns = Omit<NewAutomation, "id" | "kind" | "name" | "owner" | "role" | "run">;
/** A stored schedule or trigger, as clients see the parts that both kinds have. */
export type Entry = Omit<Automation, "run"> & { run: RunRequest; firings: Firing[] };

const { maxEach, maxRequestBytes, previewChars, keptFirings } = limits.automation;

export async function viewFirings(sql: Sql, reader: Actor, rows: readonly FiringRow[]): Promise<Firing[]> {
  const loaded = await readSessions(
    sql,
    rows.map(({ sessionId }) => sessionId),
  );
  // A schedule may continue a session that is no longer shared with its owner.
  const readable = loaded.filter(({ session }) => may(reader, "read", session.access));
  const sessions = new Map(readable.map((one) => [one.session.id, viewOf(one)]));
  return rows.map(({ atMs, state, problem, skipped, event, ...row }) => {
    const sessionId = state === "started" ? row.sessionId : "";
    return { atMs, sessionId, session: sessions.get(sessionId), problem, skipped, event };
  });
}

/** The schedules, or the triggers. */
export class Catalog {
  readonly #kind: Automation["kind"];
  readonly #store: Store;
  readonly #registry: Registry;

  constructor(kind: Automation["kind"], { store, registry }: { store: Store; registry: Registry }) {
    this.#kind = kind;
    this.#store = store;
    this.#registry = registry;
  }

  async add(actor: Actor, name: string, request: RunRequest, columns: OwnColumns): Promise<Entry> {
    const kind = this.#kind;
    const { userId: owner, role } = actor;
    if (!/^[\p{L}\p{N}][\p{L}\p{N}._-]{0,62}$/u.test(name)) {
      throw invalid(`A ${kind}'s name is one word of letters, digits, dots and dashes.`);
    }
    const run = encode(RunRequest, await this.#checkRequest(actor, request));
    if (run.length > maxRequestBytes) {
      throw new BatonError(
        "too_large",
        `A ${kind}'s prompt and schema may hold ${maxRequestBytes >> 10} KiB together.`,
      );
    }
    const row = await transaction(this.#store, async (sql) => {
      if ((await countAutomations(sql, kind, owner)) >= maxEach) {
        throw new BatonError("conflict", `A user may have ${maxEach} ${kind}s. Remove one first.`);
      }
      const row = await insertAutomation(sql, { ...columns, id: randomId(), kind, name, owner, role, run });
      if (!row)
        throw new BatonError("conflict", `You have a ${kind} named ${name}. Remove it, or choose another name.`);
      await this.audit(sql, actor, "add", row);
      return row;
    });
    return this.describe(actor, row);
  }

  async list(actor: Actor, all: boolean): Promise<Entry[]> {
    if (all) requireRole({ ...actor, role: actor.userRole }, "operator");
    const rows = await listAutomations(this.#store.sql, { kind: this.#kind, owner: all ? undefined : actor.userId });
    const entries = await this.#describe(actor, rows, 1);
    for (const { run } of entries) {
      run.text = run.text.slice(0, previewChars).toWellFormed();
      run.outputSchema = undefined;
    }
    return entries;
  }

  /** `given` is NAME, or USER/NAME. */
  async find(actor: Actor, right: Right, given: string): Promise<Automation> {
    const kind = this.#kind;
    const [, owner = actor.userId, name] = /^(?:(.*)\/)?(.*)$/.exec(checkName(`A ${kind}'s name`, given)) ?? [];
    const [row] = await listAutomations(this.#store.sql, { kind, owner, name: name ?? "" });
    if (!row || !may(actor, "read", row)) {
      throw new BatonError("not_found", `There is no ${kind} ${given}. \`baton ${kind} list\` shows yours.`);
    }
    if (!may(actor, right, row)) throw new BatonError("forbidden", `Only ${owner} can do that with their ${kind}.`);
    return row;
  }

  async get(actor: Actor, given: string): Promise<Entry> {
    return this.describe(actor, await this.find(actor, "read", given));
  }

  async describe(actor: Actor, row: Automation): Promise<Entry> {
    return (await this.#describe(actor, [row], keptFirings))[0] as Entry;
  }

  async remove(actor: Actor, given: string): Promise<void> {
    const row = await this.find(actor, "manage", given);
    await transaction(this.#store, (sql) =>
      sql.batch([deleteAutomation(sql, row.id), this.audit(sql, actor, "remove", row)]),
    );
  }

  audit(sql: Sql, { userId }: Actor, verb: string, { owner, name }: Automation): Query {
    return writeAudit(sql, {
      userId,
      action: `${this.#kind}.${verb}`,
      target: owner === userId ? name : `${owner}/${name}`,
    });
  }

  /** Refuses now what would otherwise fail at each firing. */
  async #checkRequest(actor: Actor, request: RunRequest): Promise<RunRequest> {
    const session = CreateRequest.create(request.session);
    if (request.key || session.key) throw invalid(`A ${this.#kind} takes no key, since each firing has its own.`);
    if (request.attachments.length > 0) throw invalid(`A ${this.#kind} takes no attachments.`);
    const { id } = await this.#registry.rehearse({ ...request, session }, actor);
    session.resumeSessionId &&= id;
    return { ...request, session, after: 0 };
  }

  async #describe(actor: Actor, rows: readonly Automation[], count: number): Promise<Entry[]> {
    const { sql } = this.#store;
    const stored = await readFirings(
      sql,
      rows.map(({ id }) => id),
      count,
    );
    const firings = await viewFirings(sql, actor, stored);
    return rows.map((row) => ({
      ...row,
      run: RunRequest.decode(row.run),
      firings: firings.filter((_, at) => stored[at]?.automationId === row.id),
    }));
  }
}
