import { opendir } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import type { ToolOutcome } from "@baton/protocol";
import picomatch from "picomatch";
import { Listing } from "../text.ts";
import { argument, defineTool, success } from "../tool.ts";
import { ripgrep, walkArguments } from "./ripgrep.ts";

export const globFiles = defineTool({
  name: "glob_files",
  description: 'Find files by a pattern for their path, such as "src/**/*.{ts,tsx}". Skips what git ignores.',
  input: { pattern: argument.max(1000) },
  plan({ pattern }, { paths }) {
    const scan = picomatch.scan(pattern, { unescape: true, nonegate: true });
    const [base, glob] = scan.isGlob ? [scan.base, scan.glob] : [dirname(pattern), basename(pattern)];
    const target = paths.find(base);
    const { source } = picomatch.makeRe(glob, { dot: true, nonegate: true });
    return {
      need: { kind: "read", target },
      hasSideEffects: false,
      summary: `Find ${join(target.shown, glob)}`,
      async run(): Promise<ToolOutcome> {
        await (await opendir(target.path)).close();
        const listing = new Listing();
        const depth = /\*\*|[({]/.test(glob) ? [] : [`--max-depth=${glob.split("/").length}`];
        await ripgrep({
          paths,
          directory: target.path,
          // ripgrep's own --glob would bring back what git ignores, so a second one filters the names.
          stages: [
            ["--files", "--null", ...depth, ...walkArguments(paths, target.path)],
            ["--null-data", "--pcre2", `--regexp=${source}`, "-"],
          ],
          separator: "\0",
          onItem: (name) => listing.add(paths.show(join(target.path, name))),
        });
        listing.lines.sort();
        const hint = glob.includes("**") ? "" : ' Use "**/" to look in subdirectories.';
        return success(listing.render(`No files match.${hint}`, "Narrow the pattern."));
      },
    };
  },
});
