/** One line of JSON on the guardian's standard input. */
export type Order =
  | { watch: number }
  | { forget: number }
  /** Where to report the executor's death. With no URL, nowhere. */
  | { report: { urls: readonly string[]; path: string; authorization: string; ca?: string; bodyBase64: string } };
