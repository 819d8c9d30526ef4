// npm runs `prepare` before it packs the project or installs it from git, and both need a build.
// It also runs it after a plain install in the checkout, which doesn't.
import { run } from "./run.js";

// A global install passes its own settings down, and they would send the build tools elsewhere.
const { npm_command, npm_config_global, npm_config_prefix, npm_config_location, ...env } = process.env;
const inCheckout = `${env.INIT_CWD}/`.startsWith(`${process.cwd()}/`);

if (!inCheckout || ["pack", "publish"].includes(npm_command)) {
  run("node scripts/install-packages.js && npm run --silent build", env);
}
