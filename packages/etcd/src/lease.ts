import type { ILeaseKeepAliveResponse } from "etcd3";
import type { Request } from "./members.js";

/** A lease, with the raft term in which it may be renewed. */
export interface Lease {
  readonly id: string;
  /** Milliseconds, as granted. */
  readonly ttl: number;
  /** A term that was seen before the grant, so no earlier leader has ever timed this lease. */
  readonly term: string;
}

export function grantLease(ttl: number, term: string): Request<Lease> {
  return async ({ leaseClient }, call) => {
    const { ID, TTL } = await leaseClient.leaseGrant({ TTL: Math.ceil(ttl / 1000) }, call);
    return { id: ID, ttl: Number(TTL) * 1000, term };
  };
}

/** Resolves to the current term, and to the lease's keys unless it is gone. That list can lag behind. */
export function renewLease(
  { id }: Lease,
  probe: Buffer,
): Request<{ term: string; keys: Set<string> | undefined }> {
  return async (client, call) => {
    const alive = await keepAlive(id)(client, call);
    // A deposed leader can go on answering for leases. It cannot serve a linearizable read in its old term.
    const [{ header }, listed] = await Promise.all([
      client.kv.range({ key: probe }, call),
      client.leaseClient.leaseTimeToLive({ ID: id, keys: true }, call),
    ]);
    if (header.raft_term !== alive.header.raft_term) throw new Error("the leader changed during a renewal");
    const gone = Number(alive.TTL) <= 0 || Number(listed.TTL) < 0;
    return { term: header.raft_term, keys: gone ? undefined : new Set(listed.keys.map(String)) };
  };
}

/** A stream for each keep-alive, so that no answer can be taken for another's. */
function keepAlive(id: string): Request<ILeaseKeepAliveResponse> {
  return async ({ leaseClient }, call) => {
    const stream = await leaseClient.leaseKeepAlive(call);
    return new Promise((resolve, reject) => {
      stream.on("data", resolve).on("error", reject);
      stream.on("end", () => setImmediate(reject, new Error("the keep-alive went unanswered")));
      stream.write({ ID: id });
      stream.end();
    });
  };
}
