import { setTimeout as sleep } from "node:timers/promises";
import { type Exchange, formatAddress, LockConfigError } from "lockwright/driver";
import type { Address, Dialer } from "./dialer.js";
import { type Argument, type Bound, Link } from "./link.js";
import type { Script } from "./scripts/script.js";
import type { Topology } from "./topology/topology.js";

/** WAIT and SUBSCRIBE take over a connection, so each has its own. */
type Lane = "main" | "replicas" | "inbox";

/** A connection that has been quiet for less than this is not to blame for a time-out. */
const SUSPICIOUS = 150;

/** Gets requests to the server that has their slot, and looks for another server when that fails. */
export class Router {
  readonly #links = new Map<string, Partial<Record<Lane, Link>>>();
  readonly #byAddress = new WeakMap<Address, Partial<Record<Lane, Link>>>();
  #primaries: Address[] = [];
  #closed = false;

  constructor(
    readonly topology: Topology,
    private readonly dial: Dialer,
    readonly requestTimeout: number,
  ) {
    topology.onRetire = (address) => {
      for (const link of Object.values(this.#lanes(address))) link.drop();
    };
  }

  /** Set as an exchange's `onTimeout`. */
  readonly suspect = (): void => {
    const moment = performance.now() - SUSPICIOUS;
    for (const { main } of this.#links.values()) main?.dropIfQuietSince(moment);
    this.#rediscover();
  };

  link(address: Address, lane: Lane = "main"): Link {
    const lanes = this.#lanes(address);
    lanes[lane] ??= new Link(() => this.dial(address), this.requestTimeout);
    if (this.#closed) lanes[lane].close();
    return lanes[lane];
  }

  async locate(slot: number): Promise<Address> {
    if (!this.topology.known(slot) && !this.#closed) await this.topology.discover();
    const address = this.topology.known(slot);
    if (!address) throw new Error(`no server has slot ${slot}`);
    return address;
  }

  /** The main connection of every primary, looked up afresh or as they last were. */
  async primaries(exchange: Exchange, afresh: boolean): Promise<Link[]> {
    exchange.onTimeout = this.suspect;
    if (afresh) this.#primaries = await this.topology.discover();
    return this.#primaries.map((address) => this.link(address));
  }

  /** `args` is the number of keys, the keys and the arguments. */
  run<T>(slot: number, bound: Bound, script: Script, args: Argument[]): Promise<T> {
    const address = this.topology.known(slot);
    if (!address) return this.locate(slot).then(() => this.run(slot, bound, script, args));
    return this.link(address)
      .run<T>(bound, script, args)
      .catch((error) => this.#recover(error, address, slot, bound, script, args));
  }

  /** Takes note of an error that may mean that a server is gone or demoted. */
  failed(error: Error): void {
    if (/READONLY/.test(error.message)) {
      // Behind a name that now points elsewhere, only a new connection finds the primary.
      for (const lanes of this.#links.values()) for (const link of Object.values(lanes)) link.drop();
    }
    this.#rediscover();
  }

  close(): void {
    this.#closed = true;
    this.topology.close();
    for (const lanes of this.#links.values()) for (const link of Object.values(lanes)) link.close();
  }

  /** A redirection says that the script did not run, so sending it again repeats nothing. */
  async #recover<T>(
    first: Error,
    from: Address,
    slot: number,
    bound: Bound,
    script: Script,
    args: Argument[],
  ) {
    for (let error = first; ; ) {
      const [, kind, host, port] = /^(MOVED|ASK) \d+ (.*):(\d+)$/.exec(error.message) ?? [];
      if ((kind || error.message.startsWith("CROSSSLOT")) && !this.topology.clustered) {
        throw new LockConfigError("This server is part of a Redis Cluster. Use a redis+cluster:// URL.");
      }
      if (!kind && !error.message.startsWith("TRYAGAIN")) {
        this.failed(error);
        throw error;
      }
      if (error !== first || !kind) await sleep(10);
      const to =
        kind &&
        this.topology.redirect?.(slot, { host: host || from.host, port: Number(port) }, kind !== "ASK");
      const link = this.link(to || (await this.locate(slot)));
      try {
        if (kind !== "ASK") return await link.run<T>(bound, script, args);
        // ASKING covers only the very next command, which therefore must not be one that can say NOSCRIPT.
        const asked = [
          link.send(bound, "asking", []),
          link.send<T>(bound, "eval", [script.source, ...args]),
        ] as const;
        return (await Promise.all(asked))[1];
      } catch (next) {
        error = next as Error;
      }
    }
  }

  #rediscover(): void {
    if (!this.#closed) this.topology.discover().catch(() => {});
  }

  #lanes(address: Address): Partial<Record<Lane, Link>> {
    let lanes = this.#byAddress.get(address);
    if (!lanes) {
      lanes = this.#links.get(formatAddress(address)) ?? {};
      this.#links.set(formatAddress(address), lanes);
      this.#byAddress.set(address, lanes);
    }
    return lanes;
  }
}
