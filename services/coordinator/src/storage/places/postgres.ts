import { readPackFile, removePackFile, writePackFile } from "../../store/files/packs.ts";
import type { Sql } from "../../store/store.ts";
import type { Place } from "./place.ts";

export function postgresPlace(sql: Sql): Place {
  return {
    name: "postgres",
    describe: (file) => `${file} in the table pack_files`,
    write: async (file, bytes) => void (await writePackFile(sql, file, bytes)),
    read: async (file, start, end) => (await readPackFile(sql, { file, start, length: end - start }))[0]?.bytes,
    remove: async (file) => void (await removePackFile(sql, file)),
  };
}
