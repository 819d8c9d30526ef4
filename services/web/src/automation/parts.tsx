// What the three parts of the page share.
import { type Firing, type Loose, permissionLevels, RunRequest } from "@baton/protocol";
import { describeFiring, describeWorkplace } from "@baton/transcript";
import { Plus } from "lucide-react";
import type { ReactNode } from "react";
import { Link } from "wouter";
import { useCanAct, useCluster } from "../state/cluster.ts";
import { Button } from "../ui/buttons.tsx";
import { ask, confirm } from "../ui/Dialog.tsx";
import { Field, SelectField, TextField } from "../ui/Field.tsx";
import { dateTime } from "../ui/format.ts";
import { useLoaded } from "../ui/hooks.ts";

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
  return (
    <div className="automation-heading">
      <h2>{title}</h2>
      {useCanAct() && (
        <Button onClick={onAdd}>
          <Plus /> {action}
        </Button>
      )}
    </div>
  );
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

export function RunFields({ permissions }: { permissions?: string }): ReactNode {
  return (
    <>
      <TextField name="prompt" label="Prompt" required />
      <Field name="repo" label="Repository" hint="URL or URL#REF. Without one, it works in an empty directory." />
      <Field name="secret" label="Secret with a token for it" hint="Without one, the node's own login is used." />
      <Field name="check" label="Check" hint="A command that must pass, such as npm test." />
      <Field name="pr" type="checkbox" label="Open a pull request" />
      <SelectField name="permissions" label="Permissions" defaultValue={permissions}>
        {!permissions && <option value="">The default</option>}
        {permissionLevels.map((level) => (
          <option key={level}>{level}</option>
        ))}
      </SelectField>
    </>
  );
}

export function readRunFields(text: (name: string) => string): Loose<typeof RunRequest> {
  const [url, ...ref] = text("repo").trim().split("#");
  const repo = url ? { url, ref: ref.join("#"), secret: text("secret").trim() } : undefined;
  const check = text("check").trim() || undefined;
  const settings = { permissions: text("permissions"), check, pullRequest: text("pr") ? true : undefined };
  return { text: text("prompt"), session: { settings, workspace: { kind: "scratch", repo } } };
}
