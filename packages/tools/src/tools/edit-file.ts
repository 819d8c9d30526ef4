import { counted, limits, type ToolOutcome } from "@baton/protocol";
import { z } from "zod";
import { changedBy, isBinary } from "../files/content.ts";
import { diffOf, previewLines } from "../files/diff.ts";
import { OpenFile } from "../files/open-file.ts";
import { replaceText } from "../files/replace.ts";
import { isKnown, versionOf } from "../files/versions.ts";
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
  plan({ path, old_text: oldText, new_text: newText, replace_all: all = false }, { paths, known }) {
    if (oldText === newText) throw new Error("old_text and new_text are the same, so nothing would change.");
    const target = paths.find(path);
    const summary = `Edit ${target.shown}${all ? ", at every match" : ""}`;
    return {
      need: { kind: "write", target },
      hasSideEffects: true,
      summary,
      preview: (): string => `${summary}\n${previewLines("-", oldText)}\n${previewLines("+", newText)}`,
      async run(): Promise<ToolOutcome> {
        using file = new OpenFile(target, "edit");
        if (file.size > limits.maxEditBytes) {
          throw new Error(
            `${target.shown} is over the ${limits.maxEditBytes} bytes that edit_file takes. Use a command.`,
          );
        }
        const before = await file.read(0, file.size);
        if (isBinary(before)) throw new Error(`${target.shown} is a binary file, which edit_file can't change.`);
        const { content, replaced, isLookAlike } = replaceText(before, { oldText, newText, all });
        await file.replace(content);
        const note = isLookAlike
          ? " The file has look-alike characters there, such as curly quotes. They were kept."
          : "";
        return {
          status: "success",
          output: `Edited ${target.shown}: ${counted(replaced, "replacement")}.${note}`,
          diff: diffOf(target.shown, before, content),
          changed: changedBy(target),
          // An edit needs no read, since it touches only what it quotes. It teaches the model nothing about the rest.
          file: isKnown(versionOf(target, before), known) ? versionOf(target, content) : undefined,
        };
      },
    };
  },
});
