import { type Endpoint, FaultProxy, type ProxyCounters } from "./fault-proxy.js";

/** A backend that can be reached through proxies. */
export interface Routable {
  /** Every address that a client may talk to. */
  endpoints: readonly Endpoint[];
  /** The URL that reaches each endpoint at the address that `via` gives for it. */
  route(via: (endpoint: Endpoint) => Endpoint): string;
}

/** One client's network: a `FaultProxy` before each of a backend's endpoints. */
export class FaultNetwork implements AsyncDisposable {
  /** Reaches the backend through the proxies alone. */
  readonly url: string;
  /** In the order of the endpoints. */
  readonly proxies: readonly FaultProxy[];

  private constructor(backend: Routable, proxies: FaultProxy[]) {
    this.proxies = proxies;
    this.url = backend.route(({ host, port }) => {
      const proxy = proxies.find(({ target }) => target.host === host && target.port === port);
      if (!proxy) throw new Error(`route() asked for ${host}:${port}, which is not among the endpoints`);
      return { host: proxy.host, port: proxy.port };
    });
  }

  /** Starts the proxies. */
  static async start(backend: Routable): Promise<FaultNetwork> {
    const proxies = await Promise.all(backend.endpoints.map((endpoint) => FaultProxy.start(endpoint)));
    try {
      return new FaultNetwork(backend, proxies);
    } catch (error) {
      await Promise.all(proxies.map((proxy) => proxy.close()));
      throw error;
    }
  }

  /** Does the same to every proxy: `network.each((proxy) => proxy.silence())`. */
  each(action: (proxy: FaultProxy) => void): void {
    for (const proxy of this.proxies) action(proxy);
  }

  /** One counter, summed over the proxies. */
  count(counter: keyof ProxyCounters): number {
    return this.proxies.reduce((sum, proxy) => sum + proxy.counters[counter], 0);
  }

  /** Closes the proxies. */
  async close(): Promise<void> {
    await Promise.all(this.proxies.map((proxy) => proxy.close()));
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}
