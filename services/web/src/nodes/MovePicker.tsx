import { hasCode, type Session } from "@baton/protocol";
import type { ReactNode } from "react";
import { attempt, client } from "../state/client.ts";
import { useCanAct, useUsableNodes } from "../state/cluster.ts";
import { Picker } from "../ui/buttons.tsx";
import { confirm } from "../ui/Dialog.tsx";
import { NodeChip, useNodeIcon } from "./NodeChip.tsx";

async function move(session: Session, node: string, copyDirectory = false): Promise<void> {
  const { id, workspace } = session;
  try {
    await client.act(id, { $case: "move", value: { node, copyDirectory } });
  } catch (error) {
    if (copyDirectory || !hasCode(error, "needs_consent")) throw error;
    const body = `Moving to ${node} copies ${workspace?.dir} from ${workspace?.node} into the cluster, without what git ignores. Changes come back when you move the session home.`;
    if (await confirm({ title: "Copy this directory?", body, action: "Copy and move" }))
      await move(session, node, true);
  }
}

/** Drawn from the session's state, so it is the same in every window and goes when the move is over. */
export function MoveNotice({ session }: { session: Session }): ReactNode {
  const { node, workspace, movingTo, moveProblem } = session;
  const from = node || workspace?.node;
  if (!movingTo)
    return (
      moveProblem && (
        <div className="tray note failed" role="alert">
          <p>{moveProblem}</p>
        </div>
      )
    );
  return (
    <div className="tray note" role="status">
      <p>
        Moving to {movingTo}.{from && from !== movingTo && ` Keep ${from} awake until it has moved.`}
      </p>
    </div>
  );
}

/** Says where the session runs, and moves it. */
export function MovePicker({ session }: { session: Session }): ReactNode {
  const nodes = useUsableNodes();
  const canAct = useCanAct("own");
  const { node, parentId } = session;
  const Icon = useNodeIcon(node);
  if (!node) return null;
  if (!canAct || parentId) return <NodeChip name={node} />;
  return (
    <Picker
      icon={Icon}
      label="Move to another node"
      shown={node}
      value={node}
      onPick={(name): unknown => attempt(move(session, name))}
    >
      <option value={node}>On {node}</option>
      {nodes
        .filter(({ name }) => name !== node)
        .map(({ name, state }) => (
          <option key={name} value={name} disabled={state !== "online"}>
            {state === "online" ? `Move to ${name}` : `${name} (${state})`}
          </option>
        ))}
    </Picker>
  );
}
