/** Commands whose first words say what they do, whatever files and plain options follow. */
export interface Family {
  /** Those first words. */
  start: RegExp;
  /** The options that neither run a program, nor follow links, nor take paths from a file. */
  options: RegExp;
  /** `reader`: it only reads the files that it is given. `runner`: it runs the project's own code. */
  kind: "reader" | "git" | "runner";
  /** Matches an option with which it reads whole directories. */
  recursive?: RegExp;
}

const start = (pattern: string): RegExp => new RegExp(`^(${pattern})(?= |$)`);

function options(short: string, long: string): RegExp {
  const names = long.trim().split(/\s+/).join("|");
  return new RegExp(`^(-|--|-(${short})|--(${names})(=.*)?)$`, "s");
}

const runnerOptions = `verbose quiet silent run watch watchAll coverage release all all-targets all-features features
  workspace package lib bins tests test bin doc check offline locked no-run no-build no-restore no-fail-fast nocapture
  exact ignored filter grep testNamePattern testPathPattern runInBand bail fix depth json noEmit pretty project build
  strict skipLibCheck tb maxfail lf ff co collect-only no-header durations cov passWithNoTests if-present`;

const families: Family[] = [
  { kind: "reader", start: start("echo|pwd|cd|which"), options: options("[neEaLP]+", "all") },
  { kind: "reader", start: start("head|tail"), options: options("[ncqvzfF]*[+-]?\\d*[kKM]?", "lines bytes quiet") },
  { kind: "reader", start: start("wc"), options: options("[lwcmL]+", "lines words bytes chars") },
  {
    kind: "reader",
    start: start("ls"),
    options: options("[1aAdFGhilnprRsStU]+", "all almost-all color sort time-style full-time group-directories-first"),
    recursive: /^-[^-]*R/,
  },
  {
    kind: "reader",
    start: start("grep"),
    options: options(
      "[EFGPivwxcloqsbHhnraIzZLefmABC\\d]+",
      `include exclude exclude-dir color colour recursive line-number ignore-case count invert-match word-regexp regexp
      files-with-matches only-matching extended-regexp fixed-strings max-count context after-context before-context`,
    ),
    recursive: /^-[^-]*r|^--recursive/,
  },
  // Git takes any unambiguous start of an option, and `--output` writes a file.
  { kind: "git", start: start("git (status|log|diff|show|blame|add|commit|rev-parse|ls-files)"), options: /^(?!--ou)/ },
  {
    kind: "runner",
    start: start("(npm|pnpm|yarn|bun) (run (?!env( |$))\\w[\\w:.-]*|test|ls|outdated)"),
    options: options("[stuvw]", runnerOptions),
  },
  { kind: "runner", start: start("cargo (build|test|check|clippy|fmt)"), options: options("[pqvDWA]+", runnerOptions) },
  {
    kind: "runner",
    start: start("go (build|test|vet|fmt)"),
    options: options("(v|race|short|cover|run|bench|count|timeout|tags|failfast)(=.*)?", runnerOptions),
  },
  { kind: "runner", start: start("dotnet (build|test)"), options: options("[cv]", runnerOptions) },
  { kind: "runner", start: start("pytest"), options: options("[vqxslkmra]+", runnerOptions) },
  { kind: "runner", start: start("tsc"), options: options("[pbw]", runnerOptions) },
];

export function familyOf(words: readonly string[]): Family | undefined {
  const text = words.join(" ");
  return families.find(({ start }) => start.test(text));
}

/** Programs that take their input as data, and not as code or as a list of paths. */
export function isFilter([name = "", ...args]: readonly string[]): boolean {
  const takesScript = args.some((arg) => /^-[^-]*f-?$|^--fi/.test(arg)) && /^(sed|sort|jq)$/.test(name);
  return /^(cat|sort|uniq|cut|tr|nl|rev|tac|column|jq|sed|tee|rg|paste|base64)$/.test(name) && !takesScript;
}

/** The positions of the words that the program takes as text, however much they look like paths. */
export function textPositions(words: readonly string[]): number[] {
  const [name, subcommand] = words;
  const positions = [...words.keys()].slice(1);
  if (name === "echo") return positions;
  if (name === "git" && subcommand === "commit") {
    const follows = (at: number): boolean => /^(-[aqsnv]*m|--message)$/.test(words[at - 1] ?? "");
    return positions.filter((at) => follows(at) && !words[at]?.startsWith("-"));
  }
  // Without -e or -f, the first word that is no option is the pattern.
  if (name !== "grep" || words.some((word) => /^-[^-]*[ef]|^--(reg|file(=|$))/.test(word))) return [];
  const first = positions.find((at) => !/^-[EFGPivwxcloqsbHhnraI]+$|^-[ABC]\d+$|^--[a-z-]+=/.test(words[at] ?? ""));
  return first === undefined || words[first]?.startsWith("-") ? [] : [first];
}
