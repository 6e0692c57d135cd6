import type { Etcd3, ILeaseKeepAliveResponse } from "etcd3";
import type { ClaimRequest, Exchange, Session, SessionRequest } from "lockwright/driver";
import { EtcdClaim } from "./claim.js";
import type { Layout } from "./layout.js";
import type { Members } from "./members.js";
import { Suffixes } from "./suffixes.js";
import type { Watcher } from "./watcher.js";

/** etcd's default limit on the operations of one transaction. */
const TXN_OPS = 128;

/** A lease. */
export class EtcdSession implements Session<EtcdClaim> {
  readonly suffixes = new Suffixes();

  constructor(
    readonly members: Members,
    readonly watcher: Watcher,
    readonly layout: Layout,
    readonly request: SessionRequest,
    readonly lease: string,
    readonly ttl: number,
  ) {}

  claim(request: ClaimRequest): EtcdClaim {
    return new EtcdClaim(this, request);
  }

  renew(claims: readonly EtcdClaim[], exchange: Exchange): Promise<void> {
    return this.members.call(exchange, async (client, call) => {
      const alive = await this.#keepAlive(client, call);
      if (Number(alive.TTL) <= 0) return this.request.lose();
      // A deposed leader can go on acknowledging keep-alives. It cannot serve a linearizable read in its old term.
      const [read, lease] = await Promise.all([
        client.kv.range({ key: this.layout.probe }, call),
        client.leaseClient.leaseTimeToLive({ ID: this.lease, keys: true }, call),
      ]);
      if (Number(lease.TTL) < 0) return this.request.lose();
      if (read.header.raft_term !== alive.header.raft_term)
        throw new Error("the leader changed during a renewal");

      // The lease's list of keys can lag behind, so only a read may declare a claim lost.
      const attached = new Set(lease.keys.map(String));
      for (const batch of chunks(claims.filter(({ key }) => !attached.has(key)))) {
        const success = batch.map(({ key }) => ({ request_range: { key: Buffer.from(key) } }));
        const { responses } = await client.kv.txn({ success }, call);
        for (const [index, claim] of batch.entries()) {
          if (!claim.is(responses[index]?.response_range.kvs[0]?.create_revision)) claim.request.lose();
        }
      }
      this.request.prove(exchange.sentAt);

      for (const batch of chunks([...attached].filter((key) => !this.suffixes.trusts(key)))) {
        await client.kv.txn(
          { success: batch.map((key) => ({ request_delete_range: { key: Buffer.from(key) } })) },
          call,
        );
      }
    });
  }

  async close(exchange: Exchange): Promise<void> {
    await this.members.call(exchange, ({ leaseClient }, call) =>
      leaseClient.leaseRevoke({ ID: this.lease }, call),
    );
  }

  /** A stream for each keep-alive, so that no answer can be taken for another's. */
  async #keepAlive(client: Etcd3, call: { deadline: number }): Promise<ILeaseKeepAliveResponse> {
    const stream = await client.leaseClient.leaseKeepAlive(call);
    return new Promise((resolve, reject) => {
      stream.on("data", resolve).on("error", reject);
      stream.on("end", () => setImmediate(reject, new Error("the keep-alive went unanswered")));
      stream.write({ ID: this.lease });
      stream.end();
    });
  }
}

function chunks<T>(items: T[]): T[][] {
  return Array.from({ length: Math.ceil(items.length / TXN_OPS) }, (_, i) =>
    items.slice(i * TXN_OPS, (i + 1) * TXN_OPS),
  );
}
