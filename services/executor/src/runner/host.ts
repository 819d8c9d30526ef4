import { type AgentDriver, type Host, notice } from "@baton/agent";
import { type Control, messageOf } from "@baton/protocol";
import type { SessionToolbox } from "@baton/tools";
import { showAttachments } from "./attachments.ts";
import { loadFittedImage } from "./images.ts";
import { type HeldSession, shellNews } from "./opening.ts";

type Parts = Pick<Host, "inbox" | "refreshInbox"> & { toolbox: SessionToolbox; control(): Control; lost: AbortSignal };

/** Gives a turn what it needs of this node. */
export function hostOf(held: HeldSession, { inbox, refreshInbox, toolbox, control, lost }: Parts): Host {
  const { node, assignment, conversation, journal, files, secrets, repository } = held;
  const id = assignment.session?.id ?? "";
  const { arrivalEpoch } = assignment;
  let last: { key: string; driver: AgentDriver } | undefined;
  return {
    inbox,
    refreshInbox,
    toolbox,
    secrets,
    conversation,
    sessionId: id,
    agent(choice): AgentDriver {
      const key = `${choice.agent} ${choice.model} ${inbox.settings.effort}`;
      if (last?.key !== key)
        last = {
          key,
          driver: node.agents.driverFor(choice, {
            id,
            arrivalEpoch,
            control: control(),
            files,
            toolbox,
            lost,
            env: secrets.unmaskedEnv,
          }),
        };
      return last.driver;
    },
    isSubagent: !!assignment.session?.parentId,
    log: journal,
    clock: node.clock,
    random: node.random,
    emit: (event) => journal.emit(event),
    takeNews: () => shellNews(held),
    isCutOff: () => node.isCutOff(),
    async confirmLease(): Promise<void> {
      // This comes before each side effect, and a fixed directory's history must have seen the files by then.
      const problem = await files.history.ready();
      if (problem) journal.append(notice("history", problem));
      await node.confirmLease(lost);
    },
    loadImage: (image) => loadFittedImage(image, assignment.session?.id ?? "", files),
    storeImage: (image) => files.storeAttachment(image),
    async showAttachments(attachments): Promise<string> {
      const { text, wrote } = await showAttachments(attachments, files);
      if (wrote) journal.appendWithFiles([]);
      return text;
    },
    async publish(): Promise<string | undefined> {
      // Only work that is stored is pushed, and only by the node that holds the session.
      journal.appendWithFiles([]);
      await journal.commit();
      await node.confirmLease(lost);
      return repository.publish(inbox.settings.check);
    },
    async saveSnapshot(): Promise<void> {
      await journal.commit();
      const outcome = await journal.saveSnapshot().then(
        (path) => (path ? `Saved a snapshot: ${path}` : `${node.name} is not a local node, and keeps no snapshots.`),
        (error) => `The snapshot could not be saved: ${messageOf(error)}`,
      );
      journal.append(notice("snapshot", outcome));
    },
  };
}
