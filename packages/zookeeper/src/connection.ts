import { type Exchange, RefusedError } from "lockwright/driver";
import { Op } from "./requests.js";
import type { Target } from "./url.js";
import { SessionExpired, Wire } from "./wire.js";

/** A socket that has been quiet for less than this is not to blame for a time-out. */
const SUSPICIOUS = 150;

/** What a connection needs of an exchange. */
export type Bound = Pick<Exchange, "deadline" | "onTimeout">;

/** One ZooKeeper session, carried from socket to socket and from server to server. */
export class Connection {
  state: "usable" | "expired" | "closed" = "usable";
  onExpired: (() => void) | undefined;
  /** The last socket that the server accepted, which may have ended. */
  #wire: Wire | undefined;
  #dialling: Promise<Wire> | undefined;
  #candidate: Wire | undefined;
  #nextHost: number;

  constructor(
    private readonly target: Target,
    private readonly ttl: number,
    private readonly requestTimeout: number,
  ) {
    this.#nextHost = Math.floor(Math.random() * target.hosts.length);
  }

  /** A socket on which requests can go out at once. */
  async wire(bound: Bound): Promise<Wire> {
    bound.onTimeout = this.#suspect;
    if (this.#wire && !this.#wire.ended) return this.#wire;
    this.#dialling ??= this.#dial().finally(() => {
      this.#dialling = undefined;
    });
    const wire = await this.#dialling;
    if (performance.now() >= bound.deadline) throw new Error("no connection in time");
    return wire;
  }

  /** Ends the session on the server, which removes its nodes. */
  async end(bound: Bound): Promise<void> {
    const timer = setTimeout(() => this.close(), bound.deadline - performance.now()).unref();
    try {
      await (await this.wire(bound)).send({ type: Op.closeSession, payload: null });
    } finally {
      clearTimeout(timer);
      this.close();
    }
  }

  /** Drops the socket, and leaves the session to expire. */
  close(): void {
    this.state = "closed";
    for (const wire of [this.#wire, this.#candidate]) wire?.end(new Error("the connection was closed"));
  }

  readonly #suspect = (): void => {
    const wire = this.#wire;
    if (wire && performance.now() - wire.quietSince > SUSPICIOUS)
      wire.end(new Error("the server stopped answering"));
  };

  /** Tries each host once, starting after the one that was used last. */
  async #dial(): Promise<Wire> {
    const { hosts, login } = this.target;
    const ttl = this.#wire?.ttl;
    const budget = ttl === undefined ? this.requestTimeout : Math.min(this.requestTimeout, ttl / 3);
    let failure: unknown = new Error("the connection was closed");
    for (let left = hosts.length; left > 0 && this.state === "usable"; left--) {
      const address = hosts[this.#nextHost++ % hosts.length] as Target["hosts"][number];
      const wire = new Wire(address, ttl ?? this.ttl, login, this.#wire?.ticket);
      this.#candidate = wire;
      const giveUp = () => wire.end(new Error("the handshake went unanswered"));
      const timer = setTimeout(giveUp, Math.max(budget / hosts.length, SUSPICIOUS));
      try {
        await wire.opened;
        this.#wire = wire;
        return wire;
      } catch (error) {
        failure = error;
        if (error instanceof RefusedError) break;
        if (error instanceof SessionExpired) {
          this.state = "expired";
          this.onExpired?.();
        }
      } finally {
        clearTimeout(timer);
      }
    }
    throw failure;
  }
}
