export type Encoding = "http/protobuf" | "http/json";

export interface Settings {
  /** How each signal is sent by OTLP, if it is. */
  traces?: Encoding;
  metrics?: Encoding;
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

  function encodingOf(signal: string, exporters: string[]): Encoding | undefined {
    if (!exporters.includes("otlp")) return undefined;
    const variableOf = (setting: string): string =>
      read(`EXPORTER_OTLP_${signal}_${setting}`) ? `EXPORTER_OTLP_${signal}_${setting}` : `EXPORTER_OTLP_${setting}`;
    const endpoint = read(variableOf("ENDPOINT"));
    const protocol = read(variableOf("PROTOCOL")) || "http/protobuf";
    // The SDK would send to its default address instead.
    if (endpoint && !(/^https?:\/\//.test(endpoint) && URL.canParse(endpoint))) {
      problems.add(`OTEL_${variableOf("ENDPOINT")} must be a URL such as http://HOST:4318. Nothing is sent there.`);
      return undefined;
    }
    if (protocol === "http/protobuf" || protocol === "http/json") return protocol;
    problems.add(
      `OTEL_${variableOf("PROTOCOL")} must be http/protobuf or http/json. Nothing is sent by "${protocol}".`,
    );
    return undefined;
  }

  const metricExporters = exportersOf("METRICS", ["otlp", "prometheus", "none"]);
  return {
    traces: encodingOf("TRACES", exportersOf("TRACES", ["otlp", "none"])),
    metrics: encodingOf("METRICS", metricExporters),
    prometheus: metricExporters.includes("prometheus"),
    capturesContent: ["true", "span_only", "span_and_event"].includes(
      read("INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"),
    ),
    problems: [...problems],
  };
}
