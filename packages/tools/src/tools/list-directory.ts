import { opendir } from "node:fs/promises";
import type { ToolOutcome } from "@baton/protocol";
import { OpenDirectory } from "../files/open-file.ts";
import { Listing } from "../text.ts";
import { defineTool, optionalPath, success } from "../tool.ts";

export const listDirectory = defineTool({
  name: "list_directory",
  description: 'List one directory. Directories end in "/" and symbolic links in "@".',
  input: { path: optionalPath },
  plan({ path = "." }, { paths }) {
    const target = paths.find(path);
    return {
      need: { kind: "read", target },
      hasSideEffects: false,
      summary: `List ${target.shown}`,
      async run(): Promise<ToolOutcome> {
        const listing = new Listing();
        using directory = new OpenDirectory(target.path);
        for await (const entry of await opendir(directory.path, { bufferSize: 256 })) {
          if (!listing.add(entry.name + (entry.isDirectory() ? "/" : entry.isSymbolicLink() ? "@" : ""))) break;
        }
        listing.lines.sort();
        return success(listing.render(`[${target.shown} is empty.]`, "Use glob_files to find the others."));
      },
    };
  },
});
