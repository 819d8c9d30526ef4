import { readdirSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { resolvePath } from "../files/paths.ts";

let loadedLibraries: string[] | undefined;

/** By the names that the loader used, which are often links. A report takes milliseconds, so it is made once. */
function librariesInUse(): string[] {
  loadedLibraries ??= (process.report.getReport() as { sharedObjects: string[] }).sharedObjects;
  return loadedLibraries.map((path) => resolve(path));
}

/**
 * What a sandbox must show for this Node and its global packages to run there. Node may be installed in its user's
 * home, as by nvm or conda. Its `bin` and `lib` may then hold that user's other files, so neither is shown whole.
 */
export function nodePaths(): string[] {
  const node = process.execPath;
  // Every sandbox shows /usr.
  if (node.startsWith("/usr/")) return [];
  const [bin, lib] = [dirname(node), join(node, "../../lib")];
  const packages = join(lib, "node_modules");
  const commands = readdirSync(bin, { withFileTypes: true })
    .flatMap((entry) => (entry.isSymbolicLink() ? [join(bin, entry.name)] : []))
    .filter((link) => resolvePath("/", link).startsWith(`${packages}/`));
  return [node, packages, ...commands, ...librariesInUse().filter((path) => dirname(path) === lib)];
}
