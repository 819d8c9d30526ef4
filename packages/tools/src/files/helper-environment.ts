import { isAbsolute } from "node:path";
import { isWithin, resolvePath } from "./paths.ts";

/** For a program that Baton runs unasked and unconfined. Its PATH leaves out the workspace, where a command can write. */
export function helperEnvironment(root: string): NodeJS.ProcessEnv {
  const { PATH = "", HOME, XDG_CONFIG_HOME, GIT_CONFIG_GLOBAL } = process.env;
  const trusted = PATH.split(":").filter((entry) => isAbsolute(entry) && !isWithin(root, resolvePath("/", entry)));
  return { PATH: [...trusted, "/usr/bin", "/bin"].join(":"), HOME, XDG_CONFIG_HOME, GIT_CONFIG_GLOBAL };
}
