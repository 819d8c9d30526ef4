import { type Config, noModelAdvice } from "@baton/config";
import type { ModelOptions } from "@baton/models";
import {
  type Control,
  efforts,
  ModelError,
  type ProviderTraits,
  providerAuthHeaders,
  relayed,
  routes,
  splitModelName,
} from "@baton/protocol";
import type { Link } from "../link/link.ts";

/** How this node reaches models: by its own config, or through a coordinator's relay. */
export interface ModelAccess {
  home: string;
  config: Config;
  link: Pick<Link, "url" | "dispatcher" | "stream">;
}

/** A provider in the node's own config is called directly; any other through the coordinator, which has the key. */
export function modelOptions(
  name: string,
  { id, control: { settings, relayedProviders } }: { id: string; control: Control },
  { config, home, link }: ModelAccess,
): ModelOptions {
  const { provider } = splitModelName(name);
  const relayedProvider = Object.hasOwn(relayedProviders, provider) ? relayedProviders[provider] : undefined;
  const own = Object.hasOwn(config.providers, provider) ? config.providers[provider] : undefined;
  const effort = efforts.find((level) => level === settings?.effort);
  const withEffort = (traits: ProviderTraits): ProviderTraits => (effort ? { ...traits, effort } : traits);
  // A config shared between machines may name a key that only the coordinator has.
  if (own && !(own.unsetKeyEnv && relayedProvider)) {
    return {
      name,
      traits: withEffort(own),
      baseUrl: own.baseUrl,
      headers: providerAuthHeaders(own),
      keySetting: own.keySetting,
    };
  }
  if (!relayedProvider) throw new ModelError("model_unavailable", noModelAdvice(home, name || undefined));
  return {
    name,
    traits: withEffort(JSON.parse(relayedProvider)),
    baseUrl: link.url + routes.relay(provider),
    headers: { [relayed.sessionHeader]: id },
    isRelayed: true,
    keySetting: `the key of the provider "${provider}" on the coordinator`,
    dispatcher: link.dispatcher,
  };
}
