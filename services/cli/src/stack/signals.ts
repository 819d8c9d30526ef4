/** `npm start` passes on the Ctrl-C that the terminal has delivered already, so one press can arrive twice. */
const echoMs = 300;

/** Resolves at the first SIGINT or SIGTERM. A second one ends the process at once. */
export function stopRequested(): Promise<void> {
  return new Promise((resolve) => {
    let firstAt: number | undefined;
    const onSignal = (): void => {
      if (firstAt === undefined) {
        firstAt = performance.now();
        resolve();
      } else if (performance.now() - firstAt > echoMs) {
        process.exit(130);
      }
    };
    process.on("SIGINT", onSignal).on("SIGTERM", onSignal);
  });
}
