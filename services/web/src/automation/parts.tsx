// What the three parts of the page share.
import { type Firing, RunRequest } from "@baton/protocol";
import { describeFiring, describeWorkplace } from "@baton/transcript";
import type { ReactNode } from "react";
import { Link } from "wouter";
import { useCanAct, useCluster } from "../state/cluster.ts";
import { ask, confirm } from "../ui/Dialog.tsx";
import { dateTime } from "../ui/format.ts";
import { useLoaded } from "../ui/hooks.ts";
import { PartHeading } from "../ui/PartHeading.tsx";

interface Stored {
  name: string;
  run?: RunRequest | undefined;
  firings: Firing[];
}

/** These lists have no stream, so they are loaded again with each poll of the cluster's status. */
export function usePolled<Value>(load: () => Promise<Value>): ReturnType<typeof useLoaded<Value>> {
  return useLoaded(
    load,
    useCluster(({ status }) => status),
  );
}

export function Heading({ title, action, onAdd }: { title: string; action: string; onAdd(): unknown }): ReactNode {
  return <PartHeading title={title} action={useCanAct() && action} onAdd={onAdd} />;
}

export function Result({ firing }: { firing: Firing | undefined }): ReactNode {
  if (!firing) return "Never";
  const { session, atMs, event } = firing;
  const outcome = describeFiring(firing);
  return (
    <>
      {session ? <Link href={`/s/${session.id}`}>{outcome}</Link> : outcome}
      <small> {[dateTime(atMs), event].filter(Boolean).join(", ")}</small>
    </>
  );
}

export function Name({ stored: { name, run } }: { stored: Stored }): ReactNode {
  return (
    <>
      {name}
      <small>{run?.text.slice(0, 80)}</small>
    </>
  );
}

export function showDetails({ name, run = RunRequest.create(), firings }: Stored, more?: ReactNode): Promise<unknown> {
  const { permissions, check, pullRequest } = run.session?.settings ?? {};
  const body = (
    <>
      <p className="automation-prompt">{run.text}</p>
      <p>
        It works in {describeWorkplace(run)}, with{" "}
        {permissions ? `the permissions ${permissions}` : "the default permissions"}.{" "}
        {check && (
          <>
            Its check is <code>{check}</code>.{" "}
          </>
        )}
        {pullRequest && "It opens a pull request."}
      </p>
      {more}
      {/* biome-ignore lint/a11y/useKeyWithClickEvents: Enter on a link is a click too */}
      <ul onClick={({ target }): void => (target as Element).closest("a")?.closest("dialog")?.close()}>
        {firings.map((firing) => (
          <li key={firing.atMs}>
            <Result firing={firing} />
          </li>
        ))}
      </ul>
    </>
  );
  return ask({ title: name, body });
}

export const confirmRemoval = (name: string, body: string): Promise<boolean> =>
  confirm({ title: `Remove ${name}?`, body, action: "Remove", danger: true });
