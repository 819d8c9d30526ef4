import { type Host, notice } from "@baton/agent";
import { messageOf } from "@baton/protocol";
import { showAttachments } from "./attachments.ts";
import { loadFittedImage } from "./images.ts";
import type { HeldSession } from "./opening.ts";

type Parts = Pick<Host, "inbox" | "toolbox" | "agent"> & { lost: AbortSignal };

/** Gives a turn what it needs of this node. */
export function hostOf(
  { node, assignment, conversation, journal, files }: HeldSession,
  { lost, ...parts }: Parts,
): Host {
  return {
    ...parts,
    conversation,
    sessionId: assignment.session?.id ?? "",
    isSubagent: !!assignment.session?.parentId,
    log: journal,
    clock: node.clock,
    random: node.random,
    emit: (event) => journal.emit(event),
    isCutOff: () => node.isCutOff(),
    confirmLease: () => node.confirmLease(lost),
    loadImage: (image) => loadFittedImage(image, assignment.session?.id ?? "", files),
    storeImage: (image) => files.storeAttachment(image),
    async showAttachments(attachments): Promise<string> {
      const { text, wrote } = await showAttachments(attachments, files);
      if (wrote) journal.appendWithFiles([]);
      return text;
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
