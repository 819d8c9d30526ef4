import { isUtf8 } from "node:buffer";
import { existsSync } from "node:fs";
import { counted, type KnownFiles, limits, type ToolOutcome } from "@baton/protocol";
import { encodingOf } from "@baton/protocol/text";
import { z } from "zod";
import { changedBy, isBinary, sniffBytes } from "../files/content.ts";
import { inConventionsOf } from "../files/conventions.ts";
import { diffOf, previewLines, previewReplacement } from "../files/diff.ts";
import { OpenFile } from "../files/open-file.ts";
import { isInWorkspace, type ResolvedPath, type SessionPaths } from "../files/session-paths.ts";
import { isKnown, readVersion, versionOf } from "../files/versions.ts";
import { isIgnored } from "../git/is-ignored.ts";
import { argument, defineTool } from "../tool.ts";

interface Change {
  /** Only the start of a file that is too large to hold. */
  before: Buffer;
  after: Buffer;
  kept: string[];
}

const stale = ({ shown }: ResolvedPath): Error =>
  new Error(
    `${shown} has changed since you read it, so this write is stale and was not made. Read it again, and keep the changes, which may be the user's.`,
  );

/** Throws if the write would undo a change that the model has not seen, or destroy the only copy of a file. */
async function changeTo(
  target: ResolvedPath,
  file: OpenFile,
  text: string,
  { known, paths }: { known: KnownFiles; paths: SessionPaths },
): Promise<Change> {
  const isWhole = file.size <= limits.maxEditBytes;
  const before = await file.read(0, isWhole ? file.size : sniffBytes);
  const { content: after, kept } = inConventionsOf(isBinary(before) ? Buffer.alloc(0) : before, text);
  if (isWhole && before.equals(after)) return { before, after, kept };
  if (text.includes("\ufffd") && encodingOf(before) === "utf-8" && !isUtf8(before)) {
    throw new Error(
      `${target.shown} is not UTF-8, and each \ufffd would replace one of its characters. Use edit_file, or a command such as iconv.`,
    );
  }
  if (file.size === 0) return { before, after, kept };
  if (known.has(target.shown)) {
    if (!isKnown(isWhole ? versionOf(target, before) : await readVersion(target, file), known)) throw stale(target);
  } else if (!isInWorkspace(target) || (await isIgnored(target.path, paths))) {
    // No checkpoint or history holds such a file, so no rewind could bring it back.
    throw new Error(
      `${target.shown} already exists, so nothing was written. Read it with read_file before you replace it.`,
    );
  }
  return { before, after, kept };
}

export const writeFile = defineTool({
  name: "write_file",
  description:
    "Create a file, with any missing directories, or replace all its content. Read a file before you replace it: " +
    "the write is refused if it has changed since. Its line endings and encoding are kept. For a part, use edit_file.",
  input: { path: argument, content: z.string() },
  plan({ path, content }, { paths, known }) {
    const target = paths.find(path);
    const subject = `${target.shown} (${counted(Buffer.byteLength(content), "byte")})`;
    /** The content that an approval showed as being replaced. */
    let previewed: Buffer | undefined;
    return {
      need: { kind: "write", target },
      hasSideEffects: true,
      summary: `Write ${subject}`,
      async preview(): Promise<string> {
        const creation = `Write ${subject}\n${previewLines("+", content)}`;
        // Nothing about an unread file outside the workspace is revealed before the call is approved.
        if (!(isInWorkspace(target) || known.has(target.shown)) || !existsSync(target.path)) return creation;
        using file = new OpenFile(target, "read");
        const { before, after } = await changeTo(target, file, content, { known, paths });
        previewed = before;
        return before.length > 0 ? `Replace ${subject}\n${previewReplacement(before, after)}` : creation;
      },
      async run(): Promise<ToolOutcome> {
        using file = new OpenFile(target, "create");
        const { before, after, kept } = await changeTo(target, file, content, { known, paths });
        if (previewed && !previewed.equals(before) && !before.equals(after)) throw stale(target);
        await file.replace(after);
        const note = kept.length > 0 ? ` It keeps its ${kept.join(" and ")}, which only a command can change.` : "";
        return {
          status: "success",
          output: `Wrote ${counted(after.length, "byte")} to ${target.shown}.${note}`,
          diff: file.size > 0 && before.length === file.size ? diffOf(target.shown, before, after) : undefined,
          changed: changedBy(target),
          file: versionOf(target, after),
        };
      },
    };
  },
});
