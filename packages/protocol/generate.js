import { execSync } from "node:child_process";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";

execSync("buf lint && buf generate", { cwd: join(import.meta.dirname, "../.."), stdio: "inherit" });

// ts-proto declares a type for each enum value, and `unknown`, a status of tool results, is no legal name for one.
const generated = join(import.meta.dirname, "src/gen/baton/v1");
for (const file of readdirSync(generated).map((name) => join(generated, name))) {
  writeFileSync(file, readFileSync(file, "utf8").replace(/^export namespace .*?^}\n/gms, ""));
}
