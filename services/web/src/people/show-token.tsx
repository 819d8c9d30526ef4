import type { Token } from "@baton/protocol";
import { ask } from "../ui/Dialog.tsx";
import { Command } from "../ui/Output.tsx";

export async function showToken({ user, token }: Token): Promise<void> {
  const body = (
    <>
      <p>
        It is shown only now. This command logs a machine in with it, and then <code>baton open</code> signs a browser
        in.
      </p>
      <Command text={`baton login ${token}`} />
    </>
  );
  await ask({ title: `A token for ${user}`, body });
}
