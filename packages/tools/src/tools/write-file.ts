import { isUtf8 } from "node:buffer";
import { counted, limits, type ToolOutcome } from "@baton/protocol";
import { z } from "zod";
import { changedBy } from "../files/content.ts";
import { diffOf, previewLines } from "../files/diff.ts";
import { OpenFile } from "../files/open-file.ts";
import { argument, defineTool } from "../tool.ts";

export const writeFile = defineTool({
  name: "write_file",
  description: "Create a file, with any missing directories, or replace all its content. For a part, use edit_file.",
  input: { path: argument, content: z.string() },
  plan({ path, content }, { paths }) {
    const target = paths.locate(path);
    return {
      need: { kind: "write", target },
      hasSideEffects: true,
      summary: `Write ${target.shown} (${counted(Buffer.byteLength(content), "byte")})`,
      preview: (): string => previewLines("+", content),
      async run(): Promise<ToolOutcome> {
        using file = new OpenFile(target, "create");
        // The model has written back what it could not read.
        if (content.includes("\ufffd") && !isUtf8(await file.read(0, Math.min(file.size, limits.maxEditBytes)))) {
          throw new Error(
            `${target.shown} is not UTF-8, and each \ufffd would replace one of its characters. Use edit_file, or a command such as iconv.`,
          );
        }
        const after = Buffer.from(content);
        const isWorthDiff = file.size > 0 && Math.max(file.size, after.length) <= limits.syncFileBytes;
        const before = isWorthDiff ? await file.read(0, file.size) : undefined;
        await file.replace(after);
        return {
          status: "success",
          output: `Wrote ${counted(after.length, "byte")} to ${target.shown}.`,
          diff: before && diffOf(target.shown, before, after),
          changed: changedBy(target),
        };
      },
    };
  },
});
