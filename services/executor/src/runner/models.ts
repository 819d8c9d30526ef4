import { noModelAdvice } from "@baton/config";
import { createModel } from "@baton/models";
import { type Control, type Model, ModelError, providerAuthHeaders, routes, splitModelName } from "@baton/protocol";
import type { Node } from "../node/node.ts";

/** A provider in the node's own config is called directly; any other through the coordinator, which has the key. */
export function modelFor({ settings, relayedProvider }: Control, { config, home, link: { http }, relay }: Node): Model {
  const name = settings?.model ?? "";
  const { provider } = splitModelName(name);
  const own = Object.hasOwn(config.providers, provider) ? config.providers[provider] : undefined;
  // A config shared between machines may name a key that only the coordinator has.
  if (own && !(own.unsetKeyEnv && relayedProvider)) {
    return createModel({
      name,
      traits: own,
      baseUrl: own.baseUrl,
      headers: providerAuthHeaders(own),
      keySetting: own.keySetting,
    });
  }
  if (!relayedProvider) throw new ModelError("model_unavailable", noModelAdvice(home, name || undefined));
  return createModel({
    name,
    traits: JSON.parse(relayedProvider),
    baseUrl: http.url + routes.relay(provider),
    headers: { authorization: http.authorization },
    keySetting: `the key of the provider "${provider}" on the coordinator`,
    dispatcher: relay.dispatcher,
  });
}
