import { splitModelName } from "@baton/protocol";
import { type JsonFlag, note, printJson, printTable } from "../output/output.ts";
import { fetchStatus } from "./status.ts";

/** Lists providers and not models, since a provider serves whatever models its server has. */
export async function listModels({ json }: JsonFlag): Promise<void> {
  const { relayedProviders, nodes, model } = await fetchStatus();
  const defaults = [...new Set([model?.ok ? model.detail : "", ...nodes.map((node) => node.model)])];
  const names = [...new Set([...relayedProviders, ...nodes.flatMap(({ providers }) => providers)])].sort();
  const providers = names.map((provider) => {
    const direct = nodes.filter(({ providers }) => providers.includes(provider));
    const relayed = relayedProviders.includes(provider) ? nodes.filter((node) => !direct.includes(node)) : [];
    const models = defaults.filter((name) => name && splitModelName(name).provider === provider);
    const isDefault = Boolean(model?.ok && models.includes(model.detail));
    return {
      provider,
      models,
      isDefault,
      direct: direct.map(({ name }) => name),
      relayed: relayed.map(({ name }) => name),
    };
  });
  if (json) return printJson(providers);
  const rows = providers.map(({ provider, models, direct, relayed }) => {
    const named = models.map((name) => (name === model?.detail ? `${name} (default)` : name));
    return [named.join(", ") || `${provider}/…`, direct.join(", ") || "-", relayed.join(", ") || "-"];
  });
  if (rows.length > 0) printTable(["MODEL", "DIRECTLY FROM", "THROUGH THE COORDINATOR FROM"], rows);
  note(model?.ok ? "Any model of these providers can be chosen with --model PROVIDER/MODEL." : (model?.detail ?? ""));
}
