// Comparing files can take seconds, so it runs apart from the page.
import { connectFromPage } from "@baton/client/browser";
import { messageOf } from "@baton/protocol";
import { diffTrees } from "@baton/workspace/diff";

addEventListener("message", async ({ data }: MessageEvent<{ sessionId: string; from: string; to: string }>) => {
  const { sessionId } = data;
  const client = connectFromPage(location.origin);
  try {
    const [from, to] = await Promise.all([client.tree(sessionId, data.from), client.tree(sessionId, data.to)]);
    postMessage({ diffs: await diffTrees({ from, to, blobs: client.blobs(sessionId) }) });
  } catch (error) {
    postMessage({ failure: messageOf(error) });
  }
});
