import type { PullRequest } from "@baton/protocol";
import type { ReactNode } from "react";

export function PullRequestLink({ url, number }: Pick<PullRequest, "url" | "number">): ReactNode {
  // A node wrote the address.
  if (!/^https?:\/\//.test(url)) return null;
  return (
    <a href={url} target="_blank" rel="noopener noreferrer">
      View #{number}
    </a>
  );
}
