// Writes the SDK's type declarations to dist/types.
import { readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { run } from "./run.js";

const types = "dist/types";
rmSync(types, { recursive: true, force: true });
run("tsc --project packages/client/tsconfig.sdk.json");

// The workspace's packages are not published, so the declarations must reach each other by path.
for (const name of readdirSync(types, { recursive: true }).filter((name) => name.endsWith(".d.ts"))) {
  const file = join(types, name);
  const text = readFileSync(file, "utf8")
    .replace(/"@baton\/(\w+)(?:\/(\w+))?"/g, (_, workspace, entry = "index") => {
      return `"./${relative(dirname(file), join(types, "packages", workspace, "src", entry))}.ts"`;
    })
    .replace(/("\.[^"]*)\.ts"/g, '$1.js"');
  writeFileSync(file, text);
}
