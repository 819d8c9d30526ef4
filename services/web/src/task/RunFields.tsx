import { type Loose, limits, parseChoice, parseRepository, permissionLevels, type RunRequest } from "@baton/protocol";
import type { ReactNode } from "react";
import { Field, SelectField, TextField } from "../ui/Field.tsx";
import "./task.css";

const { checkTries, maxCheckTries, maxAttempts } = limits.tasks;

/** The flags of `baton run`, as the fields of a form. */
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
      <details className="more-fields">
        <summary>Agents, attempts and limits</summary>
        <div>
          <Field name="agents" label="Agents or models" hint="Such as claude, codex. Attempts take them in rotation." />
          <Field name="attempts" type="number" min={1} max={maxAttempts} label="Attempts at once" />
          <Field
            name="tries"
            type="number"
            min={1}
            max={maxCheckTries}
            label="Tries"
            placeholder={`${checkTries}`}
            hint="How often the agent may fail to pass."
          />
          <Field name="minutes" type="number" min={1} label="Timeout in minutes" />
          <TextField name="allow" label="Rules that allow" hint="One a line, such as net(registry.npmjs.org)." />
          <TextField name="deny" label="Rules that deny" hint="One a line, such as bash(git push*)." />
          <TextField name="schema" label="JSON Schema of the answer" />
        </div>
      </details>
    </>
  );
}

export function readRunFields(text: (name: string) => string): Loose<typeof RunRequest> {
  const given = (name: string): string | undefined => text(name).trim() || undefined;
  const lines = (name: string): string[] => text(name).match(/\S(.*\S)?/g) ?? [];
  const [url, agents] = [given("repo"), text("agents").match(/[^\s,]+/g) ?? []];
  const count = Number(given("attempts") ?? agents.length);
  const settings = {
    ...(count <= 1 && parseChoice(agents[0] ?? "")),
    permissions: text("permissions"),
    allow: lines("allow"),
    deny: lines("deny"),
    check: given("check"),
    checkTries: Number(text("tries")) || undefined,
    pullRequest: text("pr") ? true : undefined,
  };
  return {
    text: text("prompt"),
    session: {
      settings,
      workspace: { kind: "scratch", repo: url ? { ...parseRepository(url), secret: given("secret") } : undefined },
    },
    attempts: count > 1 || agents.length > 1 ? { count, agents } : undefined,
    timeoutMs: Number(text("minutes")) * 60_000 || undefined,
    outputSchema: given("schema"),
  };
}
