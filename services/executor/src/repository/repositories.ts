import { createHash } from "node:crypto";
import { lookup } from "node:dns/promises";
import { isIPv6 } from "node:net";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { isPublicAddress, publicLookup } from "@baton/config/address";
import {
  BatonError,
  hasCode,
  limits,
  messageOf,
  type PullRequest,
  parseGitUrl,
  type Repository,
} from "@baton/protocol";
import { type Clock, sleep } from "@baton/runtime";
import {
  type Cloned,
  cloneRepository,
  type Login,
  LoginError,
  pathInside,
  pushWork,
  Remote,
  realPath,
  repositoryNamed,
} from "@baton/workspace";
import { Agent, buildConnector, type Dispatcher, EnvHttpProxyAgent } from "undici";
import type { SessionSecrets } from "../secrets/session-secrets.ts";
import { describeWork, type Work } from "./description.ts";
import { Forge } from "./forge.ts";

/** A session's repository, and on whose behalf the node reaches it. */
export interface RepositoryUse {
  repo: Repository;
  root: string;
  owner: string;
  /** The node runs the session for someone other than its owner. */
  isGuest: boolean;
  secrets: Pick<SessionSecrets, "read">;
  signal: AbortSignal;
}

export interface Publication extends Omit<Work, "leftOut"> {
  title: string;
  last: PullRequest | undefined;
}

export interface Published extends Pick<Work, "leftOut"> {
  /** Undefined if there was nothing to push. */
  pushed?: PullRequest;
}

/** Both reject with a `BatonError` that says what failed, and which credential is lacking. */
export interface Repositories {
  clone(use: RepositoryUse): Promise<Cloned>;
  publish(use: RepositoryUse, work: Publication): Promise<Published>;
}

interface Options {
  name: string;
  home: string;
  clock: Clock;
  roots: readonly string[];
  /** Hosts that guests may reach although their address is private. */
  allowHosts: readonly string[];
}

function loginIn(secret: string): Login {
  const [, username = "x-access-token", password = ""] = /^(?:([^:]+):)?(.*)$/.exec(secret.trim()) ?? [];
  if (!password) throw new BatonError("invalid", "its secret must be one line: a token, or USER:PASSWORD.");
  return { username, password };
}

const privateHost = (host: string): BatonError =>
  new BatonError(
    "forbidden",
    `${host} has a private address. For other users' sessions, the node's owner must list it under web_fetch.allow_hosts.`,
  );

/** Clones and pushes for the sessions of one node. */
export class NodeRepositories implements Repositories {
  readonly #options: Options;
  /** By cache, the end of the last clone that waits for it. */
  readonly #queues = new Map<string, Promise<unknown>>();

  constructor(options: Options) {
    this.#options = options;
  }

  clone(use: RepositoryUse): Promise<Cloned> {
    const { repo, root, owner } = use;
    // Users share no cache, since one may hold commits that the remote no longer gives out.
    const key = createHash("sha256")
      .update(JSON.stringify([owner, repo.url, repo.secret]))
      .digest("hex");
    const cache = join(this.#options.home, "cache/repositories", key);
    const cloning = (this.#queues.get(key) ?? Promise.resolve()).then(() =>
      this.#explaining(use, `could not clone ${repo.url}`, "read", async () =>
        cloneRepository({ ...repo, root, cache, remote: await this.#remote(use), excluded: ["/.baton/attachments/"] }),
      ),
    );
    const queued: Promise<unknown> = cloning
      .catch(() => {})
      .then(() => this.#queues.get(key) === queued && this.#queues.delete(key));
    this.#queues.set(key, queued);
    return cloning;
  }

  async publish(use: RepositoryUse, work: Publication): Promise<Published> {
    const { url, branch, base = "", commit: start = "" } = use.repo;
    const { sessionId, title, last } = work;
    const { remote, commit, leftOut } = await this.#explaining(
      use,
      `could not push ${branch} to ${url}`,
      "write to",
      async () => {
        const remote = await this.#remote(use);
        const options = { remote, branch, start, sessionId, root: use.root, subject: title, previous: last?.commit };
        return { remote, ...(await pushWork(options)) };
      },
    );
    if (!commit) return { leftOut };
    const dispatcher = this.#dispatcher(use);
    const pull = await this.#explaining(
      use,
      `pushed ${branch}, but could not open or update its pull request`,
      "open pull requests in",
      async () => {
        const login = await remote.webLogin(this.#options.home);
        const forge = await Forge.find({ url, login, dispatcher, signal: remote.signal });
        return forge?.propose({
          branch,
          base,
          title,
          number: last?.number,
          body: (present) => describeWork({ ...work, leftOut }, present),
        });
      },
    ).finally(() => dispatcher.destroy());
    const opened = { url: pull?.html_url ?? "", number: pull?.number ?? 0, closed: pull?.state === "closed" };
    return { leftOut, pushed: { branch, commit, leftOut, ...opened } };
  }

  async #remote({ repo: { url, secret }, isGuest, secrets, signal: stop }: RepositoryUse): Promise<Remote> {
    const { transport, hostname } = parseGitUrl(url);
    if (isGuest && !transport.startsWith("http"))
      throw new BatonError(
        "forbidden",
        "its files and ssh keys are not for other users' sessions. Give an https:// URL.",
      );
    if (transport === "file") this.#checkLocal(url.startsWith("/") ? url : fileURLToPath(url));
    const value = secret ? await secrets.read(secret) : undefined;
    if (secret && value === undefined)
      throw new BatonError("not_found", `there is no secret ${secret}. Store it with \`baton secret set ${secret}\`.`);
    const signal = AbortSignal.any([stop, AbortSignal.timeout(limits.tasks.gitMs)]);
    const isolated = isGuest ? { addresses: await this.#publicAddresses(hostname) } : undefined;
    return new Remote({ url, isolated, signal, login: value === undefined ? undefined : loginIn(value) });
  }

  #checkLocal(path: string): void {
    const { home, roots } = this.#options;
    const isIn = (directory: string, inner: string): boolean => pathInside(realPath(directory), inner) !== undefined;
    const isAllowed = (inner: string): boolean =>
      !isIn(home, inner) && (roots.length === 0 || roots.some((root) => isIn(root, inner)));
    const found = repositoryNamed(path);
    if (!(found ? [found.gitDir, found.commonDir] : [realPath(path)]).every(isAllowed)) {
      const cause =
        roots.length > 0 ? `outside its roots (${roots.join(", ")}), or in Baton's home` : "in Baton's home";
      throw new BatonError("forbidden", `${path} is ${cause}.`);
    }
    if (!found) throw new BatonError("not_found", `there is no repository at ${path} on that node.`);
  }

  /** Git is held to the addresses that were judged, so that the name can't resolve differently afterwards. */
  async #publicAddresses(hostname: string): Promise<string[] | undefined> {
    if (this.#options.allowHosts.includes(hostname)) return undefined;
    const found = await lookup(hostname.replace(/^\[|\]$/g, ""), { all: true });
    if (!found.every(({ address }) => isPublicAddress(address))) throw privateHost(hostname);
    return found.map(({ address }) => (isIPv6(address) ? `[${address}]` : address));
  }

  #dispatcher({ isGuest }: RepositoryUse): Dispatcher {
    const maxResponseSize = limits.maxSmallRequestBytes;
    if (!isGuest) return new EnvHttpProxyAgent({ httpProxy: "", maxResponseSize });
    // Each connection is judged, since a redirect may lead anywhere.
    const connect: buildConnector.connector = (target, callback) => {
      try {
        const { hostname, host } = target;
        const isListed = this.#options.allowHosts.includes(hostname);
        const guard = isListed ? {} : { lookup: publicLookup(new URL(`http://${host}`), () => privateHost(hostname)) };
        buildConnector(guard)(target, callback);
      } catch (error) {
        callback(error as Error, null);
      }
    };
    return new Agent({ connect, maxResponseSize });
  }

  /** All of this work can be repeated, and is if the host is briefly out of reach. */
  async #explaining<Result>(
    use: RepositoryUse,
    failed: string,
    right: string,
    work: () => Promise<Result>,
  ): Promise<Result> {
    for (let failures = 0; ; failures++) {
      try {
        return await work();
      } catch (cause) {
        const waitMs = hasCode(cause, "unavailable") ? limits.tasks.retryMs[failures] : undefined;
        const advice = cause instanceof LoginError ? `\n${this.#lacking(use, right)}` : "";
        if (!waitMs) throw new BatonError("conflict", `${failed}: ${messageOf(cause)}${advice}`, { cause });
        await sleep(this.#options.clock, waitMs, use.signal);
      }
    }
  }

  #lacking({ repo: { url, secret }, isGuest }: RepositoryUse, right: string): string {
    const { name } = this.#options;
    const { transport, hostname } = parseGitUrl(url);
    const may = `that may ${right} the repository`;
    if (transport === "file") return `${name} lacks the permission to ${right} that directory.`;
    if (transport === "ssh" && !right.startsWith("open"))
      return `${name} lacks an ssh key ${may}, or has no entry for ${hostname} in known_hosts.`;
    if (secret) return `The secret ${secret} is not a token ${may}. Replace it with \`baton secret set ${secret}\`.`;
    const useSecret = "store a token with `baton secret set NAME` and pass --repo-secret NAME";
    if (isGuest) return `${name} lends its logins to no other user: ${useSecret}.`;
    return `${name} has no login for ${hostname} ${may}. Give git on ${name} a credential helper, or ${useSecret}.`;
  }
}
