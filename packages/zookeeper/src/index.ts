import { createProvider, type LockProvider, type ProviderOptions } from "lockwright/driver";
import { zookeeperDriver } from "./driver.js";

export { zookeeperDriver };

/** Locks on ZooKeeper. It takes no client, because it must replace one that wedges. The first call connects. */
export function zookeeperProvider(options: ProviderOptions & { url: string }): LockProvider {
  return createProvider(zookeeperDriver, options);
}
