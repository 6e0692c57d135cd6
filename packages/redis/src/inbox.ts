import { randomBytes } from "node:crypto";
import { type ClaimRequest, type DriverContext, RefusedError } from "lockwright/driver";
import type { Layout } from "./layout.js";
import type { Link } from "./link.js";
import type { Router } from "./router.js";

/** How long after a failure waiters are woken, and so try to subscribe again. */
const RETRY = 100;

/** The one channel on which this driver's waiters are handed their locks. It opens when the first one queues. */
export class Inbox {
  readonly id = randomBytes(6).toString("hex");
  /** By claim id. */
  readonly waiters = new Map<string, ClaimRequest>();
  #state: "closed" | "opening" | "forbidden" | Link = "closed";

  constructor(
    private readonly router: Router,
    private readonly layout: Layout,
    private readonly context: DriverContext,
    /** Off when a grant needs more than the primary's word. */
    private readonly carriesGrants: boolean,
  ) {}

  /** Whether waiters must poll, because this user may not subscribe. */
  get deaf(): boolean {
    return this.#state === "forbidden";
  }

  open(slot: number): void {
    if (this.#state === "closed") void this.#subscribe(slot);
  }

  /** Finds out a subscription that died in silence. */
  probe(): void {
    const link = this.#state;
    if (typeof link === "string" || this.waiters.size === 0) return;
    link.dropIfQuietSince(performance.now() - RETRY);
    if (link.connected) link.send(this.#bound(), "ping", []).catch(() => {});
  }

  async #subscribe(slot: number): Promise<void> {
    this.#state = "opening";
    const bound = this.#bound();
    let timer: NodeJS.Timeout | undefined;
    try {
      const link = this.router.link(await this.router.locate(slot), "inbox");
      timer = setTimeout(() => link.drop(), this.router.requestTimeout).unref();
      link.onMessage = (message) => this.#deliver(message);
      link.onDrop = () => this.#state === link && this.#lost();
      await link.send(bound, "subscribe", [this.layout.channels + this.id]);
      this.#state = link;
      // A hand-off before this moment was published to nobody.
      this.#wakeAll();
    } catch (error) {
      if (!(error instanceof RefusedError && error.message.includes("NOPERM"))) return this.#lost();
      this.#state = "forbidden";
      this.context.warn(
        `This Redis user may not subscribe, so waiters poll. To have them woken, allow &${this.layout.channels}*`,
      );
      this.#wakeAll();
    } finally {
      clearTimeout(timer);
    }
  }

  #deliver(message: string): void {
    const [, id = "", token] = /^(\S+) (\d+)$/.exec(message) ?? [];
    this.waiters.get(id)?.wake(token && this.carriesGrants ? BigInt(token) : undefined);
  }

  #lost(): void {
    this.#state = "closed";
    setTimeout(() => this.#wakeAll(), RETRY).unref();
  }

  #wakeAll(): void {
    for (const waiter of this.waiters.values()) waiter.wake();
  }

  #bound() {
    return { deadline: performance.now() + this.router.requestTimeout };
  }
}
