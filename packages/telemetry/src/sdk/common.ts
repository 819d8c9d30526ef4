import { version } from "@baton/protocol";
import {
  defaultResource,
  detectResources,
  envDetector,
  type Resource,
  resourceFromAttributes,
} from "@opentelemetry/resources";
import type { Service } from "../service.ts";

/** OTEL_* variables may rename the service but not the instance, since a coordinator builds every node's resource. */
export function resourceOf({ role, instance }: Service): Resource {
  const defaults = { "service.name": `baton-${role}`, "service.version": version, "service.instance.id": instance };
  const node = role === "executor" ? { "service.instance.id": instance, "baton.node": instance } : {};
  return defaultResource()
    .merge(resourceFromAttributes(defaults))
    .merge(detectResources({ detectors: [envDetector] }))
    .merge(resourceFromAttributes(node));
}
