export * from "./config.ts";
export * from "./home.ts";
export { loadConfig } from "./load.ts";
export { noModelAdvice, traitsOf } from "./providers.ts";
export { readYaml } from "./yaml-file.ts";
