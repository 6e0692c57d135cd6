// What the other packages of this repository share. It is not among the package's exports.
export { onAbort } from "./abort.js";
export { buildProvider } from "./build-provider.js";
export { Alarm, backoff, now } from "./clock.js";
export * from "./input.js";
export { Provider } from "./provider.js";
export { ACQUIRE_OPTIONS, readRequest } from "./request.js";
export { PROVIDER_OPTIONS } from "./settings.js";
export { ParsedUrl } from "./url.js";
