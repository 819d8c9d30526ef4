import type { Config } from "@baton/config";
import type { Event } from "@baton/protocol";
import type { InLine } from "../store/waiting.ts";
import { Draft } from "./draft.ts";
import type { Fleet } from "./placement/fleet.ts";
import type { SessionState } from "./state.ts";

/** All that one transaction's decisions can see. */
export interface Scene {
  nowMs: number;
  config: Config;
  /** What to tell a user whose model nobody can call, or who has none. */
  adviseOnModel(model?: string): string;
  fleet: Fleet;
  /** Approved `always`. Replace the array to change them. */
  rules: readonly string[];
  /** The first of each line, among the sessions that are not in this transaction. */
  lineFronts: readonly InLine[];
  drafts: Map<string, Draft>;
}

/** The records of a session's last turn, for the few decisions that need them. */
export type TurnReader = (draft: Draft) => Promise<Event[]>;

export function addSession(scene: Scene, session: SessionState): Draft {
  const draft = new Draft({ session, items: new Map() }, true);
  scene.drafts.set(session.id, draft);
  return draft;
}

export function parentOf({ session }: Draft, scene: Scene): Draft | undefined {
  return session.parentId === null ? undefined : scene.drafts.get(session.parentId);
}

/** The session under whose id the workspace's files are stored. */
export function workspaceOwner(draft: Draft, scene: Scene): Draft {
  return (draft.session.workspace.kind === "shared" && parentOf(draft, scene)) || draft;
}
