import type { IKeyValue, IRequestOp } from "etcd3";
import type { ClaimRequest, Exchange, Session, SessionRequest } from "lockwright/driver";
import { EtcdClaim } from "./claim.js";
import type { Layout } from "./layout.js";
import { grantLease, type Lease, renewLease } from "./lease.js";
import type { Members, Request } from "./members.js";
import { Suffixes } from "./suffixes.js";
import type { Watcher } from "./watcher.js";

/** etcd's default limit on the operations of one transaction is 128, of which nesting takes one. */
const TXN_OPS = 127;
/** Transactions of one renewal that are in flight together. */
const TXNS_AT_ONCE = 8;

/**
 * Claims on one lease, which is replaced in each raft term. A leader that stalls and is deposed misses the
 * keep-alives that its successor gets, and can revoke the leases that it knew when it resumes. So a renewal counts
 * only once every key is on a lease that no earlier leader knew.
 */
export class EtcdSession implements Session<EtcdClaim> {
  readonly ttl: number;
  readonly suffixes = new Suffixes();
  /** Claims that have been answered. Core's list would miss one that is granted while the lease is replaced. */
  readonly joined = new Set<EtcdClaim>();

  constructor(
    readonly members: Members,
    readonly watcher: Watcher,
    readonly layout: Layout,
    readonly request: SessionRequest,
    public lease: Lease,
  ) {
    this.ttl = lease.ttl;
  }

  claim(request: ClaimRequest): EtcdClaim {
    return new EtcdClaim(this, request);
  }

  renew(_claims: readonly EtcdClaim[], exchange: Exchange): Promise<void> {
    return this.members.call(exchange, async (client, call) => {
      const { lease } = this;
      const claims = [...this.joined];
      const { term, keys } = await renewLease(lease, this.layout.probe)(client, call);
      const next = keys && term !== lease.term ? await grantLease(this.ttl, term)(client, call) : lease;
      if (this.lease !== lease) throw new Error("another renewal replaced the lease");
      if (!keys) return this.request.lose();

      this.lease = next;
      const unsure = next === lease ? claims.filter(({ key }) => !keys.has(key)) : [...this.joined];
      for (const wave of chunks(chunks(unsure, TXN_OPS), TXNS_AT_ONCE)) {
        await Promise.all(wave.map((batch) => this.attach(batch)(client, call)));
      }
      this.request.prove(exchange.sentAt);

      const strays = [...keys].filter((key) => !this.suffixes.trusts(key));
      for (const batch of chunks(strays, TXN_OPS)) {
        const success = batch.map((key) => ({ request_delete_range: { key: Buffer.from(key) } }));
        await client.kv.txn({ success }, call);
      }
    });
  }

  /** Puts these claims' keys on the current lease, and reports those that are gone. */
  attach(claims: EtcdClaim[]): Request<void> {
    return async (client, call) => {
      const reads = claims.map(({ key }) => ({ request_range: { key: Buffer.from(key) } }));
      const { responses } = await client.kv.txn({ success: reads }, call);
      const astray: { claim: EtcdClaim; found: IKeyValue }[] = [];
      for (const [index, claim] of claims.entries()) {
        const found = responses[index]?.response_range.kvs[0];
        if (!found || !claim.is(found.create_revision)) claim.lose();
        else if (found.lease !== this.lease.id) astray.push({ claim, found });
      }
      if (astray.length === 0) return;
      const moves = await client.kv.txn(
        { success: astray.map(({ found }) => move(found, this.lease)) },
        call,
      );
      const changed = astray.filter((_, index) => !moves.responses[index]?.response_txn.succeeded);
      if (changed.length > 0) await this.attach(changed.map(({ claim }) => claim))(client, call);
    };
  }

  /** A lease that was replaced is left to run out, along with any put that came late. */
  async close(exchange: Exchange): Promise<void> {
    await this.members.call(exchange, ({ leaseClient }, call) =>
      leaseClient.leaseRevoke({ ID: this.lease.id }, call),
    );
  }
}

/** Keeps the key's value and create revision. It does nothing if it comes late, after another move or a release. */
function move({ key, mod_revision }: IKeyValue, lease: Lease): IRequestOp {
  return {
    request_txn: {
      compare: [{ key, target: "Mod", result: "Equal", mod_revision }],
      success: [{ request_put: { key, lease: lease.id, ignore_value: true } }],
    },
  };
}

function chunks<T>(items: T[], size: number): T[][] {
  return Array.from({ length: Math.ceil(items.length / size) }, (_, i) =>
    items.slice(i * size, (i + 1) * size),
  );
}
