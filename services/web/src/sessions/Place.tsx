import type { CreateRequest, Loose, Workspace_Kind } from "@baton/protocol";
import { FolderOpen, Server } from "lucide-react";
import type { ReactNode } from "react";
import { useCluster, useUsableNodes } from "../state/cluster.ts";
import { useSessionList } from "../state/session-list.ts";
import { Picker } from "../ui/buttons.tsx";

type Kind = Exclude<Workspace_Kind, "shared">;

const workspaces: Record<Kind, [name: string, about: string]> = {
  scratch: ["Scratch workspace", "empty, and follows the session to any node"],
  fixed: ["A directory", "on one node, never copied"],
  portable: ["A portable directory", "copied into the cluster, so work can go on elsewhere"],
};

export interface Choices {
  node: string;
  /** That node and no other. */
  only: boolean;
  kind: Kind;
  dir: string;
  agent: string;
  model: string;
  effort: string;
  permissions: string;
}

export const noChoices: Choices = {
  node: "",
  only: false,
  kind: "scratch",
  dir: "",
  agent: "",
  model: "",
  effort: "",
  permissions: "",
};

export function requestOf({
  node,
  only,
  kind,
  dir,
  agent,
  model,
  effort,
  permissions,
}: Choices): Loose<typeof CreateRequest> {
  return {
    settings: { agent, model, effort, permissions },
    placement: only ? { node } : { preferNode: node },
    workspace: kind === "scratch" ? {} : { kind, node, dir: dir.trim() },
  };
}

/** Where a new chat runs, and in which files. */
export function Place({ choices, choose }: { choices: Choices; choose(change: Partial<Choices>): void }): ReactNode {
  const { node, only, kind, dir } = choices;
  const nodes = useUsableNodes();
  const me = useCluster(({ status }) => status?.user);
  const usable = nodes.filter(({ state }) => state === "online");
  const likeliest = (usable.find((each) => each.kind === "local" && each.owner === me) ?? usable[0])?.name ?? "";
  const options = (mode: string): ReactNode =>
    nodes.map(({ name, state }) => (
      <option key={name} value={`${mode} ${name}`}>
        {state === "online" ? name : `${name} (${state})`}
      </option>
    ));
  const used = useSessionList
    .getState()
    .sessions.flatMap(({ workspace }) => (workspace?.node === node ? workspace.dir : []));
  return (
    <div className="place">
      <Picker
        icon={Server}
        label="Node"
        shown={node ? `${only ? "Only on" : "Start on"} ${node}` : "Any node"}
        value={node && `${only ? "only" : "prefer"} ${node}`}
        onPick={(value): void => choose({ only: value.startsWith("only"), node: value.replace(/^\w+ /, "") })}
      >
        {kind === "scratch" && <option value="">Any node</option>}
        <optgroup label="Start on">{options("prefer")}</optgroup>
        <optgroup label="Only on">{options("only")}</optgroup>
      </Picker>
      <Picker
        icon={FolderOpen}
        label="Workspace"
        shown={workspaces[kind][0]}
        value={kind}
        onPick={(picked): void =>
          choose({ kind: picked as Kind, node: picked === "scratch" ? node : node || likeliest })
        }
      >
        {Object.entries(workspaces).map(([value, [name, about]]) => (
          <option key={value} value={value}>
            {name}: {about}
          </option>
        ))}
      </Picker>
      {kind !== "scratch" && (
        <input
          type="text"
          aria-label="Directory"
          placeholder={`/full/path on ${node || "the node"}`}
          list="directories"
          value={dir}
          onChange={(event): void => choose({ dir: event.target.value })}
        />
      )}
      <datalist id="directories">
        {[...new Set([...used, ...(nodes.find(({ name }) => name === node)?.roots ?? [])])].map((path) => (
          <option key={path} value={path} />
        ))}
      </datalist>
    </div>
  );
}
