import { describeVerdict } from "@baton/transcript";
import { Fragment, type ReactNode } from "react";
import { Link } from "wouter";
import { client } from "../state/client.ts";
import { useCanAct } from "../state/cluster.ts";
import type { TabProps } from "../state/inspector.ts";
import { Button } from "../ui/buttons.tsx";
import { Attempts } from "./Attempts.tsx";
import { PullRequestLink } from "./PullRequestLink.tsx";
import "./task.css";

export default function TaskTab({ session }: TabProps): ReactNode {
  const {
    id,
    state,
    workspace: { repo } = {},
    settings: { check } = {},
    verdict,
    pullRequest,
    attempts,
    attemptOf,
  } = session;
  const facts = {
    Repository: repo && `${repo.url}${repo.ref && `#${repo.ref}`}`,
    Branch: repo?.branch,
    Check: check && (
      <>
        <code>{check}</code> {verdict ? describeVerdict(verdict) : "has not run"}
      </>
    ),
    "Pull request":
      pullRequest && (pullRequest.url ? <PullRequestLink {...pullRequest} /> : "None, but the branch is pushed"),
    "Attempt of": attemptOf && <Link href={`/s/${attemptOf}`}>{attemptOf}</Link>,
  };
  return (
    <>
      <dl className="task-facts">
        {Object.entries(facts).map(
          ([name, value]) =>
            value && (
              <Fragment key={name}>
                <dt>{name}</dt>
                <dd>{value}</dd>
              </Fragment>
            ),
        )}
      </dl>
      {useCanAct("own") && repo?.commit && (
        <div>
          <Button disabled={state !== "idle"} onClick={(): Promise<unknown> => client.pullRequest(id)}>
            {pullRequest ? "Push again" : "Open a pull request"}
          </Button>
        </div>
      )}
      {attempts.length > 0 && <Attempts session={session} />}
    </>
  );
}
