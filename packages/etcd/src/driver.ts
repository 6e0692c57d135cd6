import type { Driver, DriverContext } from "lockwright/driver";
import { forceRelease, inspect, list } from "./admin.js";
import { diagnose } from "./diagnose.js";
import { Layout } from "./layout.js";
import { grantLease } from "./lease.js";
import { Members } from "./members.js";
import { EtcdSession } from "./session.js";
import type { Target } from "./url.js";
import { Watcher } from "./watcher.js";

/** The driver for one etcd cluster. */
export function createEtcdDriver(target: Target, { namespace, requestTimeout }: DriverContext): Driver {
  const layout = new Layout(namespace);
  const members = new Members(target, layout.probe, requestTimeout);
  const watcher = new Watcher(members, requestTimeout);

  return {
    contract: 1,
    backend: "etcd",
    guarantees: {
      exclusion: "consensus",
      fencing: "strict",
      fair: true,
      shared: true,
      permits: true,
      memos: true,
    },
    maxInFlight: 64,
    async ping(exchange) {
      await members.call(exchange, ({ kv }, call) => kv.range({ key: layout.probe }, call));
    },
    async openSession(request, exchange) {
      const lease = await members.call(exchange, async (client, call) => {
        const { header } = await client.kv.range({ key: layout.probe }, call);
        return grantLease(request.ttl, header.raft_term)(client, call);
      });
      request.prove(exchange.sentAt);
      return new EtcdSession(members, watcher, layout, request, lease);
    },
    inspect: (name, exchange) => members.call(exchange, inspect(layout, name)),
    list: (prefix, cursor, exchange) => members.call(exchange, list(layout, prefix, cursor)),
    forceRelease: (name, token, exchange) => members.call(exchange, forceRelease(layout, name, token)),
    diagnose: (exchange) => diagnose(members, exchange),
    close() {
      watcher.reset();
      members.close();
    },
  };
}
