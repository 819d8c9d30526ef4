import { join } from "node:path";
import type { Sql } from "../../store/store.ts";
import { directoryPlace } from "./directory.ts";
import type { Place } from "./place.ts";
import { postgresPlace } from "./postgres.ts";
import { s3Place } from "./s3.ts";

export interface PlaceOptions {
  home: string;
  /** `storage.url`. */
  storageUrl: string | undefined;
  env: Record<string, string | undefined>;
}

/** New packs go to one place. Older ones are read wherever they were put. */
export class Places {
  readonly current: Place;
  readonly #sql: Sql;
  readonly #options: PlaceOptions;
  readonly #byName = new Map<string, Place>();

  /** An embedded database has one coordinator, so its packs can lie on that one's disk. */
  constructor({ sql, isEmbedded }: { sql: Sql; isEmbedded: boolean }, options: PlaceOptions) {
    this.#sql = sql;
    this.#options = options;
    this.current = this.named(options.storageUrl ?? (isEmbedded ? "directory" : "postgres"));
  }

  named(name: string): Place {
    const place = this.#byName.get(name) ?? this.#open(name);
    this.#byName.set(name, place);
    return place;
  }

  /** The current place, for people. */
  get description(): string {
    const { name } = this.current;
    return name === "directory" ? this.#directory : name === "postgres" ? "Postgres" : name;
  }

  get #directory(): string {
    return join(this.#options.home, "data/packs");
  }

  #open(name: string): Place {
    if (name === "postgres") return postgresPlace(this.#sql);
    return name === "directory" ? directoryPlace(this.#directory) : s3Place(name, this.#options.env);
  }
}
