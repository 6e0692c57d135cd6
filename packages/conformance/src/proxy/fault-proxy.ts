import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import { Lane } from "./lane.js";

/** Where a server listens. */
export interface Endpoint {
  host: string;
  port: number;
}

/** What has gone through a proxy since it started, or since `resetCounters()`. */
export interface ProxyCounters {
  /** Connections accepted, refused ones included. */
  connections: number;
  /** Times that a connection turned from requests to replies; pipelined requests count once. */
  roundTrips: number;
  /** Bytes that clients sent. */
  requestBytes: number;
  /** Bytes that the server sent, whether or not they were passed on. */
  replyBytes: number;
}

interface Link {
  client: Socket;
  server: Socket;
  requests: Lane;
  replies: Lane;
  /** Having lost bytes, the stream cannot be taken up again. */
  damage: "none" | "lost replies" | "stranded";
}

/**
 * A TCP proxy on 127.0.0.1 that misbehaves on request. It knows no protocol: a request is whatever a client
 * sends and a reply whatever the server sends. Faults add up until `heal()`.
 */
export class FaultProxy implements AsyncDisposable {
  /** Always loopback. */
  readonly host = "127.0.0.1";
  /** The server behind the proxy. */
  readonly target: Endpoint;
  readonly #listener = createServer({ allowHalfOpen: true, noDelay: true }, (client) => this.#accept(client));
  readonly #links = new Set<Link>();
  #port = 0;
  #counters = noTraffic();
  #mode: "passing" | "silent" | "refusing" = "passing";
  #replies: "whole" | "dropped" | "cut and close" | "cut and hang" = "whole";
  #delays = { requests: 0, replies: 0 };

  private constructor({ host, port }: Endpoint) {
    this.target = { host, port };
  }

  /** Starts a proxy for `target` on a free port. */
  static async start(target: Endpoint): Promise<FaultProxy> {
    const proxy = new FaultProxy(target);
    await once(proxy.#listener.listen(0, proxy.host), "listening");
    proxy.#port = (proxy.#listener.address() as AddressInfo).port;
    return proxy;
  }

  /** The port that clients connect to. */
  get port(): number {
    return this.#port;
  }

  /** A snapshot of the traffic so far. */
  get counters(): ProxyCounters {
    return { ...this.#counters };
  }

  /** Connections that their client has not closed. */
  get openConnections(): number {
    return [...this.#links].filter(({ client }) => client.readable).length;
  }

  /** Bytes of requests that are being held or delayed. */
  get heldBytes(): number {
    return [...this.#links].reduce((sum, link) => sum + link.requests.backlog, 0);
  }

  /** Sets the counters to zero. */
  resetCounters(): void {
    this.#counters = noTraffic();
  }

  /**
   * A partition: nothing passes either way, not even a close, on old connections or new ones. As with TCP's
   * retransmission, `heal()` delivers what was sent meanwhile; call `disconnect()` first to lose it.
   */
  silence(): void {
    this.#mode = "silent";
    for (const link of this.#links) this.#configure(link);
  }

  /** Requests arrive and replies vanish. `heal()` closes the connections that lost one. */
  dropReplies(): void {
    this.#replies = "dropped";
  }

  /** Adds milliseconds to each direction, or with a number to both. */
  delay(by: number | { requests?: number; replies?: number }): void {
    const { requests = 0, replies = 0 } = typeof by === "number" ? { requests: by, replies: by } : by;
    this.#delays = { requests, replies };
    for (const link of this.#links) this.#configure(link);
  }

  /**
   * Keeps back what is sent on the connections open now, while new ones work. `heal()` delivers it, even if
   * its client has gone: a request that arrives after its own clean-up.
   */
  holdRequests(): void {
    for (const link of this.#links) link.requests.hold();
  }

  /** Passes on half of the next reply, and then closes that connection or leaves it hanging. */
  cutMidFrame(afterwards: "close" | "hang" = "close"): void {
    this.#replies = `cut and ${afterwards}`;
  }

  /** The connections open now go dead for good, unannounced, while new ones work: a router that forgot them. */
  strand(): void {
    for (const link of this.#links) {
      link.damage = "stranded";
      link.requests.kill();
      link.replies.kill();
    }
  }

  /** Closes every connection, losing whatever was held or delayed. */
  disconnect(): void {
    for (const link of this.#links) this.#drop(link);
  }

  /** Closes every connection, and resets new ones. */
  refuse(): void {
    this.#mode = "refusing";
    this.disconnect();
  }

  /** Ends every fault and delivers what was held. Stranded connections stay dead. */
  heal(): void {
    this.#mode = "passing";
    this.#replies = "whole";
    this.delay(0);
    for (const link of this.#links) {
      link.requests.open();
      link.replies.open();
      if (link.damage === "lost replies") this.#drop(link);
    }
  }

  /** Closes every connection and stops listening. */
  async close(): Promise<void> {
    this.refuse();
    await new Promise((resolve) => this.#listener.close(resolve));
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  #accept(client: Socket): void {
    this.#counters.connections++;
    client.on("error", () => {});
    if (this.#mode === "refusing") return void client.resetAndDestroy();

    const server = connect({ ...this.target, allowHalfOpen: true, noDelay: true }).on("error", () => {});
    const link: Link = {
      client,
      server,
      requests: new Lane(server),
      replies: new Lane(client),
      damage: "none",
    };
    this.#links.add(link);
    this.#configure(link);

    let turn: "client" | "server" = "client";
    client.on("data", (chunk: Buffer) => {
      this.#counters.requestBytes += chunk.length;
      turn = "server";
      link.requests.push(chunk);
    });
    server.on("data", (chunk: Buffer) => {
      this.#counters.replyBytes += chunk.length;
      if (turn === "server") this.#counters.roundTrips++;
      turn = "client";
      this.#reply(link, chunk);
    });
    const forgetIfDone = () => client.destroyed && server.destroyed && this.#drop(link);
    for (const event of ["end", "close"]) {
      client.on(event, () => link.requests.push("end"));
      server.on(event, () => link.replies.push("end"));
    }
    client.on("close", forgetIfDone);
    server.on("close", forgetIfDone);
  }

  #reply(link: Link, chunk: Buffer): void {
    const fault = link.damage === "none" ? this.#replies : "whole";
    if (fault === "whole") {
      link.replies.push(chunk);
      return;
    }
    link.replies.kill();
    link.damage = "lost replies";
    if (fault === "dropped") return;

    this.#replies = "whole";
    link.client.write(chunk.subarray(0, chunk.length >> 1));
    if (fault === "cut and hang") link.damage = "stranded";
    else link.client.end(() => this.#drop(link));
  }

  #configure({ requests, replies }: Link): void {
    requests.delay = this.#delays.requests;
    replies.delay = this.#delays.replies;
    if (this.#mode !== "silent") return;
    requests.hold();
    replies.hold();
  }

  #drop(link: Link): void {
    this.#links.delete(link);
    link.requests.kill();
    link.replies.kill();
    link.client.destroy();
    link.server.destroy();
  }
}

function noTraffic(): ProxyCounters {
  return { connections: 0, roundTrips: 0, requestBytes: 0, replyBytes: 0 };
}
