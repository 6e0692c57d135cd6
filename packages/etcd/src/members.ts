import type { Etcd3, IOptions } from "etcd3";
import { type Exchange, loadPeer, RefusedError } from "lockwright/driver";

/** What a request is made with: a client for one member, and the options that bound the call. */
export type Request<T> = (client: Etcd3, call: { deadline: number }) => Promise<T>;

const REFUSAL =
  /authentication failed|permission denied|user name is empty|authentication is not enabled|certificate|SSL routines/i;
/** What a member says about a request and not about itself. */
const VERDICT = /lease not found|compacted|request is too large|space exceeded/i;
/** A member that has been quiet for less than this is not to blame for a failure. */
const SUSPICIOUS = 150;

// etcd3's retries would resend, and its circuit breaker opens on healthy servers.
const NO_POLICY = { execute: async (call: () => unknown) => call() } as never;

interface Member {
  client: Etcd3;
  heardAt: number;
}

/** Talks to one member at a time, and looks for another when that one fails. */
export class Members {
  /** Hears that the member was given up, and its watches with it. */
  onChange: (() => void) | undefined;
  readonly #etcd3 = loadPeer("etcd3", () => require("etcd3") as typeof import("etcd3"));
  readonly #candidates = new Set<Etcd3>();
  #member: Member | undefined;
  #search: { startedAt: number; found: Promise<Member> } | undefined;
  #closed = false;

  constructor(
    private readonly options: IOptions & { hosts: string[] },
    private readonly probe: Buffer,
    private readonly requestTimeout: number,
  ) {}

  /** Everything in `request` goes to the same member. */
  async call<T>(exchange: Pick<Exchange, "deadline">, request: Request<T>): Promise<T> {
    const member = this.#member ?? (await this.#find(exchange.deadline));
    const start = performance.now();
    if (start >= exchange.deadline) throw new Error("no member answered in time");
    try {
      const result = await request(member.client, callOptions(exchange.deadline));
      member.heardAt = performance.now();
      return result;
    } catch (error) {
      const { message } = error as Error;
      const timedOut = /deadline/i.test(message);
      const quiet = performance.now() - Math.max(start, member.heardAt) > SUSPICIOUS;
      if (!VERDICT.test(message) && (!timedOut || quiet)) this.#giveUp(member);
      throw classify(error as Error);
    }
  }

  /** Asks every member, and gives each one's answer or error. */
  survey<T>(exchange: Exchange, request: Request<T>): Promise<{ host: string; answer: T | Error }[]> {
    const call = callOptions((exchange.sentAt + exchange.deadline) / 2);
    const ask = async (host: string) => {
      const client = this.#dial(host);
      const answer = await request(client, call).catch((error: Error) => error);
      this.#hangUp(client);
      return { host, answer };
    };
    return Promise.all(this.options.hosts.map(ask));
  }

  close(): void {
    this.#closed = true;
    this.#member = undefined;
    for (const client of this.#candidates) this.#hangUp(client);
  }

  /** The first member to answer a linearizable read, which one that is cut off from the quorum cannot. */
  #find(deadline: number): Promise<Member> {
    if (this.#closed) return Promise.reject(new Error("the connection was closed"));
    const now = performance.now();
    // A search may be stuck on connections made during an outage, so a later caller starts another.
    if (this.#search && now - this.#search.startedAt < SUSPICIOUS) return this.#search.found;
    const clients = this.options.hosts.map((host) => this.#dial(host));
    const probes = clients.map(async (client) => {
      if (clients.length > 1) await client.kv.range({ key: this.probe }, callOptions(deadline));
      return client;
    });
    const found = Promise.any(probes)
      .then(
        (client) => {
          if (this.#closed) throw new Error("the connection was closed");
          this.#member ??= { client, heardAt: performance.now() };
          return this.#member;
        },
        ({ errors }: AggregateError) => {
          const causes = errors.map(classify);
          throw causes.find((cause) => cause instanceof RefusedError) ?? causes[0];
        },
      )
      .finally(() => {
        if (this.#search?.found === found) this.#search = undefined;
        for (const client of clients) if (client !== this.#member?.client) this.#hangUp(client);
      });
    this.#search = { startedAt: now, found };
    return found;
  }

  #dial(host: string): Etcd3 {
    const { auth, credentials, grpcOptions } = this.options;
    const client = new this.#etcd3.Etcd3({
      hosts: host,
      credentials,
      auth: auth && { ...auth, callOptions: () => ({ deadline: Date.now() + this.requestTimeout }) },
      faultHandling: { global: NO_POLICY, host: () => NO_POLICY },
      grpcOptions: {
        ...grpcOptions,
        // With the shared pool a new client would get the old one's dead connection.
        "grpc.use_local_subchannel_pool": 1,
        "grpc.enable_retries": 0,
        "grpc.max_receive_message_length": -1,
      } as IOptions["grpcOptions"],
    });
    this.#candidates.add(client);
    return client;
  }

  #hangUp(client: Etcd3): void {
    this.#candidates.delete(client);
    client.close();
  }

  #giveUp(member: Member): void {
    if (this.#member !== member) return;
    this.#member = undefined;
    this.#hangUp(member.client);
    this.onChange?.();
  }
}

/** gRPC wants a deadline on the wall clock. It turns that into a timer at once, so a step of the clock is harmless. */
function callOptions(deadline: number): { deadline: number } {
  return { deadline: Date.now() + Math.ceil(deadline - performance.now()) };
}

function classify(error: Error): Error {
  return REFUSAL.test(error.message) ? new RefusedError(error.message) : error;
}
