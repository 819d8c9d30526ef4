import { devNull } from "node:os";
import { BatonError, parseGitUrl } from "@baton/protocol";
import { Git, GitError, GitMissing, noPrograms } from "../git/run.ts";

export interface Login {
  username: string;
  password: string;
}

export interface RemoteAccess {
  url: string;
  /** Replaces the machine's own logins for this host. */
  login?: Login;
  /** Git gets none of the machine's settings, keys and logins, and reaches only these addresses of the host, if given. */
  isolated?: { addresses?: string[] };
  signal: AbortSignal;
}

/** The host wants a login that git doesn't have, or doesn't accept the one that it has. */
export class LoginError extends BatonError {}

/** Hosts also say "not found" for a private repository, so as not to reveal it. */
const loginFailures =
  /Authentication failed|could not read (Username|Password)|Permission denied|Permission to .* denied|error: 40[13]|repository .*not found|Host key verification failed/i;
const networkFailures =
  /Could not resolve|Failed to connect|Connection (reset|refused|timed out)|too slow|early EOF|Empty reply|(error:|HTTP) (429|5\d\d)/i;
/** The variables by which a machine's owner tells git how to connect. Any other is about some other repository. */
const gitConnection = /^GIT_(CONFIG_|SSH|SSL_|ASKPASS|PROXY_|HTTP_)/;
const impersonal = /^(PATH|TMPDIR|(https?|no)_proxy|SSL_CERT_\w+|GIT_SSL_CA\w+)$/i;
/** The login is in the environment, since every user of a machine can read its command lines. */
const helper = `!f() { printf 'username=%s\\npassword=%s\\n' "$BATON_GIT_USERNAME" "$BATON_GIT_PASSWORD"; }; f`;

/** A repository elsewhere, and how git reaches it. */
export class Remote {
  readonly url: string;
  readonly signal: AbortSignal;
  readonly isIsolated: boolean;
  readonly #access: RemoteAccess;

  constructor(access: RemoteAccess) {
    this.url = access.url;
    this.signal = access.signal;
    this.isIsolated = access.isolated !== undefined;
    this.#access = access;
  }

  /** Git with no login in its environment, and no network. `env` names its repository, if that isn't `directory`. */
  offline(directory: string, env: NodeJS.ProcessEnv = {}): Git {
    return new Git(directory, directory, noPrograms, { ...this.#environment(), ...env });
  }

  /** Git that can reach the remote. Use it only in a repository whose config Baton wrote. */
  online(directory: string, env: NodeJS.ProcessEnv = {}): Git {
    const { url, login, isolated } = this.#access;
    const { transport, hostname, webOrigin } = parseGitUrl(url);
    const port = URL.canParse(webOrigin) && (new URL(webOrigin).port || (transport === "http" ? 80 : 443));
    const settings = [
      "core.hooksPath=/dev/null",
      // Git would otherwise list the refs of a repository whose objects it borrows, with that one's config.
      "core.alternateRefsCommand=true",
      ...["gc.autoDetach=false", "maintenance.autoDetach=false", "http.lowSpeedLimit=1", "http.lowSpeedTime=120"],
      // The empty value drops the machine's helpers, which would store the login.
      ...(login ? ["credential.helper=", `credential.${webOrigin}.helper=${helper}`] : []),
      ...(isolated ? ["http.followRedirects=false", "protocol.allow=never", `protocol.${transport}.allow=always`] : []),
      ...(isolated?.addresses ? [`http.curloptResolve=${hostname}:${port}:${isolated.addresses.join(",")}`] : []),
    ];
    const secret = { BATON_GIT_USERNAME: login?.username, BATON_GIT_PASSWORD: login?.password };
    return new Git(directory, directory, settings, { ...this.#environment(), ...secret, ...env });
  }

  /** Throws what git said: as a `LoginError` if another login may help, and as `unavailable` if another try may. */
  async run(git: Git, args: readonly string[]): Promise<string> {
    try {
      return await git.run(args, { signal: this.signal });
    } catch (cause) {
      if (cause instanceof GitMissing) throw new BatonError("conflict", "git is not installed.");
      if (!(cause instanceof GitError)) throw cause;
      const lines = cause.stderr.split(/[\r\n]+/).filter((line) => !/^(hint:|Cloning into|remote:\s*$)/.test(line));
      const said = `git said: ${lines.join(" ").slice(-1000)}`;
      throw new (loginFailures.test(said) ? LoginError : BatonError)(
        networkFailures.test(said) ? "unavailable" : "conflict",
        said,
        { cause },
      );
    }
  }

  /** The login that git would use for the host's web address, which its API takes too. */
  async webLogin(directory: string): Promise<Login | undefined> {
    const { url, login, isolated, signal } = this.#access;
    if (login || isolated) return login;
    const { transport, webOrigin } = parseGitUrl(url);
    const input = `url=${transport.startsWith("http") ? url : webOrigin}\n\n`;
    const filled = await this.online(directory).ask(["credential", "fill"], { input, signal });
    const [username = "", password] = ["username", "password"].map((key) => filled?.match(`(?:^|\\n)${key}=(.*)`)?.[1]);
    return password ? { username, password } : undefined;
  }

  #environment(): NodeJS.ProcessEnv {
    const isKept = (name: string): boolean =>
      this.isIsolated ? impersonal.test(name) : !/^(GIT|BATON)_/.test(name) || gitConnection.test(name);
    return {
      ...Object.fromEntries(Object.entries(process.env).filter(([name]) => isKept(name))),
      // Without a HOME, curl would find the user's .netrc through the password database.
      ...(this.isIsolated && { HOME: devNull, GIT_CONFIG_NOSYSTEM: "1", GIT_CONFIG_GLOBAL: devNull }),
      LC_ALL: "C",
      GIT_TERMINAL_PROMPT: "0",
      GCM_INTERACTIVE: "never",
      SSH_ASKPASS_REQUIRE: "never",
      GIT_NO_REPLACE_OBJECTS: "1",
    };
  }
}
