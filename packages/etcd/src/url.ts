import { rootCertificates } from "node:tls";
import type { IOptions } from "etcd3";
import {
  addressesOf,
  type DriverContext,
  formatAddress,
  LockConfigError,
  type LockUrl,
} from "lockwright/driver";

/** etcd3's options, with the hosts as a list. */
export type Target = IOptions & { hosts: string[] };

/** An `Etcd3` from the etcd3 package. */
export interface EtcdClient {
  readonly kv: object;
  readonly leaseClient: object;
}

export function targetOf(url: LockUrl): Target {
  if (!/^etcds?$/.test(url.scheme)) throw new LockConfigError(`${url.scheme}:// is not an etcd URL.`);
  if (url.path)
    throw new LockConfigError("An etcd URL has no path. To keep locks apart, add ?namespace=name.");
  const { username, password } = url;
  if (password && !username) throw new LockConfigError("etcd needs a user name with the password.");
  const tls = url.tls() ?? (url.scheme === "etcds" ? {} : undefined);
  return {
    hosts: addressesOf(url, 2379).map(formatAddress),
    auth: username ? { username, password: password ?? "" } : undefined,
    credentials: tls && {
      rootCertificate: Buffer.from(tls.ca ?? rootCertificates.join("\n")),
      certChain: tls.cert === undefined ? undefined : Buffer.from(tls.cert),
      privateKey: tls.key === undefined ? undefined : Buffer.from(tls.key),
    },
    grpcOptions: tls?.servername ? { "grpc.ssl_target_name_override": tls.servername } : undefined,
  };
}

/**
 * Takes the hosts and credentials from the caller's client. Its own connections are not used, since it resends
 * requests and spreads them over members. `options` is protected in etcd3, whose version is pinned for that.
 */
export function borrow(client: EtcdClient, context: DriverContext): Target {
  const { options, prefix } = client as unknown as { options?: IOptions; prefix?: Buffer };
  if (!options || !client.kv) throw new LockConfigError("client must be an Etcd3 from the etcd3 package.");
  if (prefix?.length) {
    throw new LockConfigError("Pass the root client, not client.namespace(), and use the namespace option.");
  }
  if (options.auth) context.conceal(options.auth.password);
  return { ...options, hosts: [options.hosts ?? "127.0.0.1:2379"].flat() };
}
