import { type Attempt, type Claim, type ClaimRequest, type Exchange, judge } from "lockwright/driver";
import type { Entry, Store } from "./store.js";

/** A claim on the process's own store, where nothing is ever in doubt. */
export class MemoryClaim implements Claim {
  #entry: Entry | undefined;

  constructor(
    private readonly store: Store,
    private readonly request: ClaimRequest,
    private readonly ttl: number,
  ) {}

  async attempt({ sentAt }: Exchange): Promise<Attempt> {
    this.#entry ??= this.store.join(this.request, sentAt + this.ttl);
    const queue = this.store.queue(this.request.name, sentAt);
    if (!this.renew(sentAt)) return { status: "void" };
    const verdict = judge(this.request, queue.slice(0, queue.indexOf(this.#entry)));
    if (verdict.status === "granted") return { status: "granted", token: this.#entry.token };
    if (verdict.status === "conflict") return verdict;
    const firstExpiry = Math.min(...verdict.blockers.map((entry) => entry.expiresAt));
    return { status: "queued", recheckIn: firstExpiry - sentAt };
  }

  /** Extends the entry; tells whether it is still there. */
  renew(now: number): boolean {
    if (!this.#entry || !this.#present(now)) return false;
    this.#entry.expiresAt = now + this.ttl;
    this.request.prove(now);
    return true;
  }

  check(now: number): void {
    if (!this.renew(now)) this.request.lose();
  }

  async release({ sentAt }: Exchange): Promise<boolean> {
    return this.#present(sentAt) && this.store.remove(this.request.name, (entry) => entry === this.#entry);
  }

  async getMemo({ sentAt }: Exchange): Promise<string | null> {
    return this.store.getMemo(this.request.name, sentAt);
  }

  async setMemo(value: string | null, keepFor: number | undefined, { sentAt }: Exchange): Promise<boolean> {
    if (!this.#present(sentAt)) return false;
    this.store.setMemo(this.request.name, value, sentAt + (keepFor ?? Infinity), sentAt);
    return true;
  }

  #present(now: number): boolean {
    return this.store.queue(this.request.name, now).includes(this.#entry as Entry);
  }
}
