import { BatonError } from "../errors.ts";

export interface GitUrl {
  transport: "https" | "http" | "ssh" | "git" | "file";
  /** Empty for a file. */
  hostname: string;
  /** On the host. */
  path: string;
  /** Where the host would serve its web pages and its API. Empty for a file. */
  webOrigin: string;
}

const transports: readonly string[] = ["https", "http", "ssh", "git", "file"];
/** git's short form for ssh, `[user@]host:path`. */
const scpLike = /^(?:\w[\w.+-]*@)?(\w[\w.-]*|\[[\da-f:]+\]):(?![:-]|\/\/)(.+)$/i;
const looksLikeToken = /^(gh[a-z]_|github_pat_|glpat-)|^\w{32,}$/;

/** Reads a repository's address as git does. Throws if git would refuse it, or if it holds a credential. */
export function parseGitUrl(text: string): GitUrl {
  if (text.startsWith("/")) return { transport: "file", hostname: "", path: text, webOrigin: "" };
  const [, host, rest] = scpLike.exec(text) ?? [];
  if (host && rest) return { transport: "ssh", hostname: host, path: rest, webOrigin: `https://${host}` };

  // With a backslash, git and the URL standard would disagree on the host.
  const url = /^[a-z]+:\/\/[^\\\s#?]+$/.test(text) && URL.canParse(text) ? new URL(text) : undefined;
  const transport = url?.protocol.slice(0, -1) ?? "";
  const isWeb = transport.startsWith("http");
  if (url?.password || (isWeb && looksLikeToken.test(url?.username ?? "")) || (!url && /:\/\/[^/]*@/.test(text))) {
    const advice = "Store it with `baton secret set NAME`, and pass --repo-secret NAME.";
    throw new BatonError("invalid", `The repository's URL holds a credential, which would reach the model. ${advice}`);
  }
  const isFile = transport === "file";
  if (
    !url ||
    !transports.includes(transport) ||
    !(isFile ? url.hostname === "" : /^[\w[]/.test(url.hostname)) ||
    url.pathname.length < 2
  ) {
    const examples = "https://host/team/app, git@host:team/app.git or file:///srv/app";
    throw new BatonError(
      "invalid",
      `${JSON.stringify(text.slice(0, 200))} is not a repository's URL. One looks like ${examples}.`,
    );
  }
  return {
    transport: transport as GitUrl["transport"],
    hostname: url.hostname,
    path: url.pathname,
    webOrigin: isFile ? "" : isWeb ? url.origin : `https://${url.hostname}`,
  };
}

/** Splits `URL#REF`. */
export function parseRepository(text: string): { url: string; ref: string } {
  const [url = "", ...ref] = text.split("#");
  return { url, ref: ref.join("#") };
}
