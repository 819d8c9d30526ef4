import { stat } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { limits, type ToolOutcome } from "@baton/protocol";
import { Listing } from "../text.ts";
import { argument, defineTool, optionalPath, success } from "../tool.ts";
import { ripgrep, walkArguments } from "./ripgrep.ts";

const format = ["--null", "--line-number", "--with-filename", "--no-heading", "--crlf"];
const lineCap = [`--max-columns=${limits.matchLineBytes}`, "--max-columns-preview"];

export const searchFiles = defineTool({
  name: "search_files",
  description:
    "Search a file or directory for a regular expression (ripgrep's syntax; start with (?i) to ignore case). Gives " +
    "path:line:text. Skips binary files and what git ignores.",
  input: {
    pattern: argument.max(10_000),
    path: optionalPath,
    glob: argument.optional().describe('Only files with such a name, as in "*.ts"'),
  },
  plan({ pattern, path = ".", glob }, { paths, mayNotRead }) {
    const target = paths.find(path);
    return {
      need: { kind: "read", target },
      hasSideEffects: false,
      summary: `Search ${target.shown} for ${pattern}`,
      async run(): Promise<ToolOutcome> {
        const stats = await stat(target.path);
        if (!stats.isDirectory() && !stats.isFile()) throw new Error(`${target.shown} is not a file or a directory.`);
        const [directory, name] = stats.isFile() ? [dirname(target.path), basename(target.path)] : [target.path, ""];
        const filters = [...(glob ? [`--glob=${glob}`] : []), ...walkArguments(paths, directory)];
        const listing = new Listing();
        await ripgrep({
          paths,
          directory,
          stages: [[...format, ...lineCap, ...filters, "--no-mmap", `--regexp=${pattern}`, `./${name}`]],
          separator: "\n",
          onItem: (item): boolean => {
            const file = join(directory, item.split("\0", 1).join());
            return mayNotRead(file) || listing.add(paths.show(file) + matchIn(item));
          },
        });
        // ripgrep's threads finish files in any order. The sort is stable, so each file's lines stay in theirs.
        listing.lines.sort((a, b) => fileOf(a).localeCompare(fileOf(b)));
        return success(listing.render("No matches.", "Narrow the pattern or the path.").replaceAll("\0", ":"));
      },
    };
  },
});

/** What follows the file's name, from the NUL on. A notice about a binary file has none. */
function matchIn(item: string): string {
  return /\0.*/s.exec(item)?.[0].replace(/\r$/, "") ?? "";
}

function fileOf(line: string): string {
  return line.slice(0, line.indexOf("\0"));
}
