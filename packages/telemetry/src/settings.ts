const protocols = ["http/protobuf", "http/json", "grpc"] as const;
export type Protocol = (typeof protocols)[number];

export interface Settings {
  /** How each signal is sent by OTLP, if it is. */
  traces?: Protocol;
  metrics?: Protocol;
  prometheus: boolean;
  capturesContent: boolean;
  /** What was asked for and can't be done. */
  problems: string[];
}

/**
 * Reads the variables that say what is on. The SDK reads the others itself. As the specification asks, an empty variable
 * is an unset one, and a bad value is reported and stops nothing.
 */
export function readSettings(env: NodeJS.ProcessEnv): Settings {
  const read = (name: string): string => env[`OTEL_${name}`]?.trim().toLowerCase() ?? "";
  const problems = new Set<string>();

  function exportersOf(signal: string, known: string[]): string[] {
    if (read("SDK_DISABLED") === "true") return [];
    const hasEndpoint = read(`EXPORTER_OTLP_${signal}_ENDPOINT`) || read("EXPORTER_OTLP_ENDPOINT");
    const names = (read(`${signal}_EXPORTER`) || (hasEndpoint ? "otlp" : "none")).split(/\s*,\s*/);
    for (const name of names.filter((name) => !known.includes(name))) {
      problems.add(`OTEL_${signal}_EXPORTER names "${name}", which is ignored. Choose from ${known.join(", ")}.`);
    }
    return names;
  }

  function protocolOf(signal: string, exporters: string[]): Protocol | undefined {
    if (!exporters.includes("otlp")) return undefined;
    const variableOf = (setting: string): string =>
      read(`EXPORTER_OTLP_${signal}_${setting}`) ? `EXPORTER_OTLP_${signal}_${setting}` : `EXPORTER_OTLP_${setting}`;
    const endpoint = read(variableOf("ENDPOINT"));
    const protocol = read(variableOf("PROTOCOL")) || "http/protobuf";
    // gRPC also takes HOST:PORT. For anything else that is no URL, the SDK would send to its default address instead.
    const url = protocol === "grpc" && !endpoint.includes("://") ? `https://${endpoint}` : endpoint;
    if (endpoint && !(/^https?:\/\//.test(url) && URL.canParse(url))) {
      problems.add(`OTEL_${variableOf("ENDPOINT")} must be a URL such as http://HOST:4318. Nothing is sent there.`);
      return undefined;
    }
    const known = protocols.find((each) => each === protocol);
    if (!known)
      problems.add(
        `OTEL_${variableOf("PROTOCOL")} must be one of ${protocols.join(", ")}. Nothing is sent by "${protocol}".`,
      );
    return known;
  }

  const metricExporters = exportersOf("METRICS", ["otlp", "prometheus", "none"]);
  return {
    traces: protocolOf("TRACES", exportersOf("TRACES", ["otlp", "none"])),
    metrics: protocolOf("METRICS", metricExporters),
    prometheus: metricExporters.includes("prometheus"),
    capturesContent: ["true", "span_only", "span_and_event"].includes(
      read("INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"),
    ),
    problems: [...problems],
  };
}
