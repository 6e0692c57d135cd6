import type { ProviderOptions } from "./api.js";
import { Backend } from "./backend.js";
import type { DriverFactory } from "./contract.js";
import { Provider } from "./provider.js";
import { readSettings } from "./settings.js";
import type { ParsedUrl } from "./url.js";

/** As `createProvider`, for a URL that is already parsed. */
export function buildProvider(factory: DriverFactory, url: ParsedUrl, options: ProviderOptions): Provider {
  const settings = readSettings(options, url);
  return new Provider(new Backend(factory, url, settings), settings);
}
