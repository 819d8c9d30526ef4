import { opendir } from "node:fs/promises";
import type { ToolOutcome } from "@baton/protocol";
import { Listing } from "../text.ts";
import { defineTool, optionalPath, success } from "../tool.ts";

export const listDirectory = defineTool({
  name: "list_directory",
  description: 'List one directory. Directories end in "/" and symbolic links in "@".',
  input: { path: optionalPath },
  plan({ path = "." }, { territory }) {
    const place = territory.locate(path);
    return {
      need: { kind: "read", place },
      hasSideEffects: false,
      summary: `List ${place.shown}`,
      async run(): Promise<ToolOutcome> {
        const listing = new Listing();
        for await (const entry of await opendir(place.path, { bufferSize: 256 })) {
          if (!listing.add(entry.name + (entry.isDirectory() ? "/" : entry.isSymbolicLink() ? "@" : ""))) break;
        }
        listing.lines.sort();
        return success(listing.render(`[${place.shown} is empty.]`, "Use glob_files to find the others."));
      },
    };
  },
});
