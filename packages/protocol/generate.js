import { execSync } from "node:child_process";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";

execSync("buf lint && buf generate", { cwd: join(import.meta.dirname, "../.."), stdio: "inherit" });

/** Two things that ts-proto has no option for. */
function mend(source) {
  return (
    source
      // It declares a type for each enum value, and `unknown`, a status of tool results, is no legal name for one.
      .replace(/^export namespace .*?^}\n/gms, "")
      // Its JSON leaves out empty lists and maps, even when told to write defaults.
      .replace(/if \((message\.\w+)\?\.length\)/g, "if ($1)")
      .replaceAll("if (entries.length > 0)", "if (entries)")
  );
}

const generated = join(import.meta.dirname, "src/gen/baton/v1");
for (const file of readdirSync(generated).map((name) => join(generated, name))) {
  writeFileSync(file, mend(readFileSync(file, "utf8")));
}
