import { connect, LockConfigError, type LockProvider, loadLocks, type ProviderOptions } from "lockwright";

/** The flags that choose a backend. */
export interface BackendFlags {
  url?: string;
  config?: string;
  useCase?: string;
}

/** Connects, runs `use`, and closes. A flag wins over LOCKWRIGHT_URL. */
export async function withBackend<T>(
  { url, config, useCase }: BackendFlags,
  use: (locks: LockProvider) => Promise<T>,
  onEvent?: ProviderOptions["onEvent"],
): Promise<T> {
  if (config === undefined) {
    if (useCase !== undefined) throw new LockConfigError("--use-case needs --config FILE.");
    const address = url ?? process.env.LOCKWRIGHT_URL;
    if (!address)
      throw new LockConfigError(
        "No backend: give --url, set LOCKWRIGHT_URL, or give --config and --use-case.",
      );
    await using locks = await connect(address, { onEvent });
    return await use(locks);
  }
  if (url !== undefined) throw new LockConfigError("Give either --url or --config, not both.");
  // In an outage of one backend, the others must still be within reach.
  await using registry = await loadLocks(config, { onEvent, lazy: true });
  const chosen = useCase ?? registry.defaultUseCase;
  if (chosen === undefined)
    throw new LockConfigError(`Give --use-case: one of ${registry.useCases.join(", ")}.`);
  return await use(registry.get(chosen));
}
