import type { LockProvider, ProviderOptions } from "lockwright/driver";
import {
  buildProvider,
  checkOptions,
  ParsedUrl,
  PROVIDER_OPTIONS,
  Provider,
} from "../../core/dist/internal.js";
import { driverFor } from "./drivers.js";

/** Opens a provider. It resolves once the backend has answered, so a wrong address or password fails at start-up. */
export async function connect(url: string, options: ProviderOptions = {}): Promise<LockProvider> {
  const provider = prepare(url, options);
  await Provider.ping(provider).catch(async (error) => {
    await provider.close();
    throw error;
  });
  return provider;
}

/** Checks the URL and the options, and makes the provider without any I/O. */
export function prepare(url: string, options: ProviderOptions): Provider {
  checkOptions(options, PROVIDER_OPTIONS);
  const parsed = new ParsedUrl(url, options);
  return buildProvider(driverFor(parsed.scheme, options.drivers), parsed, options);
}
