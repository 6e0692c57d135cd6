import type { IRangeRequest, IRangeResponse } from "etcd3";
import { type Attempt, type Claim, type ClaimRequest, type Exchange, judge } from "lockwright/driver";
import { encodeValue, inOrder } from "./layout.js";
import type { Lease } from "./lease.js";
import { getMemo, setMemo } from "./memos.js";
import type { EtcdSession } from "./session.js";
import type { Watch } from "./watcher.js";

/** A key in a name's queue, attached to the session's lease. */
export class EtcdClaim implements Claim {
  readonly key: string;
  /** The key's create revision, once it is known. */
  #revision: string | undefined;
  readonly #suffix: string;
  /** `recycled`: the key may be another claim's by now. `retired`: it never will be. */
  #state: "active" | "releasing" | "recycled" | "retired" = "active";
  /** Requests that can change the key, and that are in flight or failed. */
  #unanswered = 0;
  #watches: Watch[] = [];

  constructor(
    private readonly session: EtcdSession,
    readonly request: ClaimRequest,
  ) {
    this.#suffix = session.suffixes.take(request.id);
    this.key = session.layout.entry(request.name, session.lease.id, this.#suffix);
  }

  async attempt(exchange: Exchange): Promise<Attempt> {
    const { session } = this;
    const { lease } = session;
    const seen = await this.#read(lease, exchange).catch((error: Error) => {
      if (!/lease not found/i.test(error.message)) throw error;
      if (lease === session.lease) session.request.lose();
    });
    const ahead = inOrder(seen?.kvs ?? []);
    const own = ahead.pop();
    if (!seen || own?.key.toString() !== this.key) return { status: "void" };
    if (own.lease !== session.lease.id) {
      await session.members.call(exchange, session.attach([this]));
      return this.attempt(exchange);
    }
    if (this.#state === "active") session.joined.add(this);

    const verdict = judge(this.request, ahead);
    const waits = verdict.status === "blocked" && this.request.waits && this.#state === "active";
    this.#watch(waits ? verdict.blockers.map(({ key }) => key) : [], BigInt(seen.header.revision));
    if (verdict.status === "granted") return { status: "granted", token: own.revision };
    if (verdict.status === "conflict") return verdict;
    // Only a backstop for a watch that died in silence, so it is slow for those far back.
    const next = !seen.more && ahead.length <= this.request.permits;
    return { status: "queued", recheckIn: next ? 1_000 : 10_000 };
  }

  async release(exchange: Exchange): Promise<boolean> {
    if (this.#state === "recycled") return false;
    const { members, suffixes, joined } = this.session;
    if (this.#state === "active") this.#state = "releasing";
    joined.delete(this);
    this.#watch([], 0n);
    try {
      this.#unanswered++;
      const { deleted } = await members.call(exchange, ({ kv }, call) =>
        kv.deleteRange({ key: Buffer.from(this.key) }, call),
      );
      this.#unanswered--;
      return deleted !== "0";
    } finally {
      this.#state = this.#state === "releasing" && this.#unanswered === 0 ? "recycled" : "retired";
      if (this.#state === "recycled") suffixes.giveBack(this.#suffix);
      else suffixes.retire(this.#suffix);
    }
  }

  getMemo(exchange: Exchange): Promise<string | null> {
    const { members, layout } = this.session;
    return members.call(exchange, getMemo(layout.memo(this.request.name)));
  }

  setMemo(value: string | null, keepFor: number | undefined, exchange: Exchange): Promise<boolean> {
    const { members, layout } = this.session;
    const holder = { key: Buffer.from(this.key), create_revision: this.#revision };
    return members.call(exchange, setMemo(layout.memo(this.request.name), value, keepFor, holder));
  }

  /** Whether the key that was made for this claim is the one that was found. */
  is(revision: string | undefined): boolean {
    return revision === this.#revision;
  }

  lose(): void {
    this.session.joined.delete(this);
    this.request.lose();
  }

  /** Reads the queue up to this claim, joining it first if need be. */
  #read(lease: Lease, exchange: Exchange): Promise<IRangeResponse | undefined> {
    const { members, layout } = this.session;
    const queue: IRangeRequest = {
      ...layout.queue(this.request.name),
      sort_target: "Create",
      sort_order: "Descend",
      // Anything ahead blocks an exclusive claim, so it needs only itself and the entry before it.
      limit: this.request.mode === "exclusive" ? 2 : 0,
    };
    return members.call(exchange, async ({ kv }, call) => {
      if (this.#revision === undefined) {
        // An attempt that was held up in this process must not join after its release.
        if (this.#state !== "active") return undefined;
        const key = Buffer.from(this.key);
        this.#unanswered++;
        const { succeeded, responses, header } = await kv.txn(
          {
            compare: [{ key, target: "Create", result: "Equal", create_revision: 0 }],
            success: [
              { request_put: { key, value: encodeValue(this.request), lease: lease.id } },
              { request_range: queue },
            ],
            failure: [{ request_range: { key } }],
          },
          call,
        );
        this.#unanswered--;
        this.#revision = succeeded ? header.revision : responses[0]?.response_range.kvs[0]?.create_revision;
        if (succeeded) return responses[1]?.response_range;
      }
      return kv.range({ ...queue, max_create_revision: this.#revision }, call);
    });
  }

  /** Watches exactly these keys, keeping the watches that already do. */
  #watch(keys: Buffer[], seenAt: bigint): void {
    if (keys.length + this.#watches.length === 0) return;
    const { watcher } = this.session;
    const open = this.#watches.filter((watch) => watch.state !== "over");
    const spare = new Map(open.map((watch) => [watch.key.toString("latin1"), watch]));
    this.#watches = keys.map((key) => {
      const kept = spare.get(key.toString("latin1"));
      spare.delete(key.toString("latin1"));
      return kept ?? watcher.watch(key, seenAt, () => this.request.wake());
    });
    for (const watch of spare.values()) watcher.cancel(watch);
  }
}
