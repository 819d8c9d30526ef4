import { counted, limits, type ToolOutcome } from "@baton/protocol";
import { z } from "zod";
import { changedBy, isBinary } from "../files/content.ts";
import { diffOf, previewLines } from "../files/diff.ts";
import { OpenFile } from "../files/open-file.ts";
import { replaceText } from "../files/replace.ts";
import { argument, defineTool } from "../tool.ts";

export const editFile = defineTool({
  name: "edit_file",
  description:
    "Replace text in a file. old_text must match exactly, indentation included, and only once unless replace_all is " +
    "set. The file's line endings are kept.",
  input: {
    path: argument,
    old_text: z.string().min(1, "must not be empty (write_file creates files)"),
    new_text: z.string(),
    replace_all: z.boolean().optional(),
  },
  plan({ path, old_text: oldText, new_text: newText, replace_all: all = false }, { paths }) {
    if (oldText === newText) throw new Error("old_text and new_text are the same, so nothing would change.");
    const target = paths.locate(path);
    return {
      need: { kind: "write", target },
      hasSideEffects: true,
      summary: `Edit ${target.shown}${all ? ", at every match" : ""}`,
      preview: (): string => `${previewLines("-", oldText)}\n${previewLines("+", newText)}`,
      async run(): Promise<ToolOutcome> {
        using file = new OpenFile(target, "edit");
        if (file.size > limits.maxEditBytes) {
          throw new Error(
            `${target.shown} is over the ${limits.maxEditBytes} bytes that edit_file takes. Use a command.`,
          );
        }
        const before = await file.read(0, file.size);
        if (isBinary(before)) throw new Error(`${target.shown} is a binary file, which edit_file can't change.`);
        const { content, replaced } = replaceText(before, { oldText, newText, all });
        await file.replace(content);
        return {
          status: "success",
          output: `Edited ${target.shown}: ${counted(replaced, "replacement")}.`,
          diff: diffOf(target.shown, before, content),
          changed: changedBy(target),
        };
      },
    };
  },
});
