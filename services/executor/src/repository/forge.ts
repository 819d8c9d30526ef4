// Pull requests on GitHub, and on Gitea and Forgejo, whose API follows GitHub's closely.
import { BatonError, limits, messageOf, parseGitUrl, version } from "@baton/protocol";
import { type Login, LoginError } from "@baton/workspace";
import { type Dispatcher, fetch } from "undici";
import { z } from "zod";

export interface ForgeAccess {
  /** The repository's, as git takes it. */
  url: string;
  login: Login | undefined;
  dispatcher: Dispatcher;
  signal: AbortSignal;
}

export interface Proposal {
  branch: string;
  base: string;
  title: string;
  /** Of the pull request that the session has already. */
  number?: number;
  /** The body to have, given the one that it has now. */
  body(present: string): string;
}

const pullSchema = z.object({
  number: z.number(),
  html_url: z.url({ protocol: /^https?$/ }),
  state: z.string(),
  body: z.string().nullish(),
});
export type Pull = z.infer<typeof pullSchema>;

interface Answer {
  status: number;
  json: unknown;
}

type Kind = "github" | "gitea";

function authorization(kind: Kind, { username, password }: Login): string {
  // Gitea takes a token in the place of a password, too.
  return kind === "github"
    ? `Bearer ${password}`
    : `Basic ${Buffer.from(`${username}:${password}`).toString("base64")}`;
}

async function request(access: ForgeAccess, kind: Kind, method: string, url: string, body?: object): Promise<Answer> {
  const { login, dispatcher } = access;
  const headers = {
    "user-agent": `baton/${version}`,
    accept: kind === "github" ? "application/vnd.github+json" : "application/json",
    ...(body && { "content-type": "application/json" }),
    ...(login && { authorization: authorization(kind, login) }),
  };
  const signal = AbortSignal.any([access.signal, AbortSignal.timeout(limits.tasks.forgeMs)]);
  try {
    // A renamed repository redirects. `fetch` drops the login if that leads to another origin.
    const response = await fetch(url, { method, headers, dispatcher, signal, body: body && JSON.stringify(body) });
    return { status: response.status, json: await response.json().catch(() => undefined) };
  } catch (cause) {
    throw new BatonError(
      "unavailable",
      `${new URL(url).host} can't be reached: ${messageOf((cause as Error).cause ?? cause)}.`,
      { cause },
    );
  }
}

function refusal({ status, json }: Answer): BatonError {
  const { message, errors } = (json ?? {}) as { message?: unknown; errors?: unknown };
  const said = `The API answered ${status}: ${`${message ?? "no reason given"} ${errors ? JSON.stringify(errors) : ""}`.trim().slice(0, 500)}.`;
  const isLogin = [401, 403, 404].includes(status) && !/rate limit/i.test(said);
  return new (isLogin ? LoginError : BatonError)(status >= 500 ? "unavailable" : "conflict", said);
}

export class Forge {
  readonly #access: ForgeAccess;
  readonly #kind: Kind;
  readonly #owner: string;
  readonly #pulls: string;

  private constructor(access: ForgeAccess, kind: Kind, api: string, [owner = "", name]: string[]) {
    this.#access = access;
    this.#kind = kind;
    this.#owner = owner;
    this.#pulls = `${api}/repos/${owner}/${name}/pulls`;
  }

  /** Undefined if the repository's host is of another kind. */
  static async find(access: ForgeAccess): Promise<Forge | undefined> {
    const { webOrigin, hostname, path, transport } = parseGitUrl(access.url);
    const parts = path
      .replace(/\.git\/?$/, "")
      .split("/")
      .filter(Boolean);
    if (!webOrigin || parts.length < 2) return undefined;
    const repository = parts.splice(-2);
    const github = /^(?:www\.|ssh\.)?(github\.com|[\w-]+\.ghe\.com)$/.exec(hostname)?.[1];
    if (github) return new Forge(access, "github", `https://api.${github}`, repository);

    // Gitea may be served below a path.
    const apis = { gitea: [webOrigin, ...parts, "api/v1"].join("/"), github: `${webOrigin}/api/v3` };
    for (const [kind, probe, mark] of [
      ["gitea", "version", "version"],
      ["github", "meta", "verifiable_password_authentication"],
    ] as const) {
      const answer = await request(access, kind, "GET", `${apis[kind]}/${probe}`).catch((error) => {
        // A host that serves git over ssh need have no web server.
        if (transport.startsWith("http") || access.signal.aborted) throw error;
      });
      if (!answer) return undefined;
      const json = Object(answer.json);
      const refusesLogin = [401, 403].includes(answer.status) && "message" in json;
      if (mark in json || refusesLogin) return new Forge(access, kind, apis[kind], repository);
      if (answer.status >= 500) throw refusal(answer);
    }
    return undefined;
  }

  /** Opens the branch's pull request, or updates the one that it has. One that is closed is left as it is. */
  async propose(proposal: Proposal): Promise<Pull> {
    const { branch: head, base, title } = proposal;
    let pull = await this.#find(proposal);
    if (!pull) {
      const answer = await this.#request("POST", "", { head, base, title, body: proposal.body("") });
      // Both refuse a second one for a branch, as when an earlier holder's request has just arrived.
      pull = answer.status === 201 ? pullSchema.parse(answer.json) : await this.#find(proposal);
      if (!pull) throw refusal(answer);
    }
    const body = proposal.body(pull.body ?? "");
    if (pull.state !== "open" || body === pull.body) return pull;
    const answer = await this.#request("PATCH", `/${pull.number}`, { body });
    if (answer.status >= 300) throw refusal(answer);
    return pull;
  }

  async #find({ branch, base, number }: Proposal): Promise<Pull | undefined> {
    const isList = !number && this.#kind === "github";
    const query = new URLSearchParams({ head: `${this.#owner}:${branch}`, state: "all" });
    const answer = await this.#request(
      "GET",
      isList ? `?${query}` : `/${number || `${encodeURIComponent(base)}/${branch}`}`,
    );
    if (answer.status === 404 && !number) return undefined;
    if (answer.status !== 200) throw refusal(answer);
    return z.array(pullSchema).parse(isList ? answer.json : [answer.json])[0];
  }

  #request(method: string, path: string, body?: object): Promise<Answer> {
    return request(this.#access, this.#kind, method, this.#pulls + path, body);
  }
}
