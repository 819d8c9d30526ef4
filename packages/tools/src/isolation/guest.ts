// A guest is a session that this node runs for someone other than its owner. All sessions share one Unix user, so a
// guest's programs are shown a machine that holds only the system's files and the guest's own.
import type { SessionPaths } from "../files/session-paths.ts";
import { bubblewrapCommand } from "./bubblewrap.ts";
import { Mounts } from "./mounts.ts";
import { nodePaths } from "./node-paths.ts";

/** A list of what to show, since other sessions' directories can be anywhere else. `resolv.conf` often links into /run. */
const systemPaths = `/usr /bin /sbin /lib /lib32 /lib64 /libx32 /etc /opt /sys /nix/store /run/current-system
  /var/lib/dpkg /etc/resolv.conf`.split(/\s+/);

/** A node that runs as root could read these. */
const systemSecrets = "/etc/shadow /etc/shadow- /etc/gshadow /etc/gshadow- /etc/ssh /etc/ssl/private".split(" ");

const secretName = /KEY|TOKEN|SECRET|PASSW|CREDENTIAL|AUTH(?!OR_)|^XDG_/i;
const urlWithPassword = /:\/\/[^/\s]*:[^/\s]*@/;

/** The variables of the node's environment that a guest doesn't get. */
export function withheldEnvironment(env: NodeJS.ProcessEnv = process.env): NodeJS.ProcessEnv {
  const withheld = Object.entries(env).filter(
    ([name, value = ""]) => secretName.test(name) || urlWithPassword.test(value),
  );
  return Object.fromEntries(withheld.map(([name]) => [name, undefined]));
}

export function guestMounts({ node }: SessionPaths): Mounts {
  const mounts = new Mounts("hide");
  for (const path of [...systemPaths, ...nodePaths()]) mounts.reveal(path);
  for (const path of node.roots) mounts.set(path, "hide");
  for (const path of node.guestReadable) mounts.reveal(path);
  for (const path of [...systemSecrets, ...node.secrets]) mounts.set(path, "hide");
  return mounts;
}

/**
 * The command line for a program that Baton itself runs on a session's files, such as git or ripgrep. A guest's links
 * and settings could lead it to other files, so for a guest it is confined, with no network and no right to write.
 */
export function helperCommand(paths: SessionPaths, directory: string, program: string): [string, ...string[]] {
  if (!paths.isGuest) return [program];
  const mounts = guestMounts(paths);
  if (program.startsWith("/")) mounts.reveal(program);
  for (const path of [paths.root, ...paths.readableDirectories]) mounts.set(path, "read");
  const [bubblewrap = "", ...args] = bubblewrapCommand(
    ["--unshare-net", "--die-with-parent", ...mounts.toArguments()],
    directory,
  );
  return [bubblewrap, ...args, program];
}
