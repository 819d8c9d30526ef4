/** Print the address too: there may be no browser here, and a failure to start one is not reported. */
export async function openIfTerminal(url: string): Promise<void> {
  if (!process.stdout.isTTY) return;
  await (await import("open")).default(url).then(
    (child) => child.on("error", () => {}),
    () => {},
  );
}
