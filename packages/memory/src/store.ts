import { type ClaimRequest, holdersOf } from "lockwright/driver";

/** A claim's place in a queue. */
export interface Entry {
  readonly request: ClaimRequest;
  readonly mode: ClaimRequest["mode"];
  readonly permits: number;
  readonly token: bigint;
  readonly since: Date;
  expiresAt: number;
}

/** The queues and memos of one namespace, shared by the whole process. */
export class Store {
  static readonly #all = new Map<string, Store>();
  static #lastToken = 0n;
  readonly #queues = new Map<string, Entry[]>();
  readonly #memos = new Map<string, { value: string; expiresAt: number }>();
  #nextSweep = 64;

  static of(namespace: string): Store {
    const store = Store.#all.get(namespace) ?? new Store();
    Store.#all.set(namespace, store);
    return store;
  }

  names(): string[] {
    return [...this.#queues.keys()];
  }

  /** The live entries, oldest first. */
  queue(name: string, now: number): readonly Entry[] {
    if (this.#queues.get(name)?.some((entry) => entry.expiresAt <= now)) {
      this.remove(name, (entry) => entry.expiresAt <= now);
    }
    return this.#queues.get(name) ?? [];
  }

  join(request: ClaimRequest, expiresAt: number): Entry {
    // Tokens start from the wall clock, so that they also rise from one run of a program to the next.
    const floor = BigInt(Date.now()) * 1000n;
    Store.#lastToken = Store.#lastToken < floor ? floor : Store.#lastToken + 1n;
    const { name, mode, permits } = request;
    const entry = { request, mode, permits, token: Store.#lastToken, since: new Date(), expiresAt };
    const queue = this.#queues.get(name);
    if (queue) queue.push(entry);
    else this.#queues.set(name, [entry]);
    return entry;
  }

  /** Removes entries and wakes those who now hold; tells whether there was any. */
  remove(name: string, unwanted: (entry: Entry) => boolean): boolean {
    const before = this.#queues.get(name) ?? [];
    const after = before.filter((entry) => !unwanted(entry));
    if (after.length > 0) this.#queues.set(name, after);
    else this.#queues.delete(name);
    for (const { request } of holdersOf(after)) request.wake();
    return after.length < before.length;
  }

  getMemo(name: string, now: number): string | null {
    const memo = this.#memos.get(name);
    return memo && memo.expiresAt > now ? memo.value : null;
  }

  setMemo(name: string, value: string | null, expiresAt: number, now: number): void {
    if (value === null) this.#memos.delete(name);
    else this.#memos.set(name, { value, expiresAt });
    if (this.#memos.size < this.#nextSweep) return;
    for (const [key, memo] of this.#memos) if (memo.expiresAt <= now) this.#memos.delete(key);
    this.#nextSweep = 2 * this.#memos.size + 64;
  }
}
