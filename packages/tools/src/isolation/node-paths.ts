import { dirname, join } from "node:path";

/**
 * What a sandbox must show for this Node to run there. It may be installed in its user's home, as by nvm or conda, with
 * npm and its shared libraries in `lib`.
 */
export function nodePaths(node: string = process.execPath): string[] {
  return [dirname(node), join(node, "../../lib")];
}
