import type { Redis } from "ioredis";
import { type Exchange, RefusedError } from "lockwright/driver";
import type { Key } from "./layout.js";
import type { Script } from "./scripts/script.js";

export type Argument = Key | number;
/** The part of an exchange that a link needs. */
export type Bound = Pick<Exchange, "deadline">;

const REFUSAL =
  /WRONGPASS|NOAUTH|NOPERM|invalid password|DB index|SELECT is not allowed|can't (run|access)|certificate|SSL routines|cluster support disabled|No such master/i;

/** Marks an error that trying again cannot cure. */
export function classify(error: Error): Error {
  return REFUSAL.test(error.message) ? new RefusedError(error.message) : error;
}

interface Connection {
  client: Redis;
  /** Undefined once the handshake is over. */
  opening: Promise<void> | undefined;
  /** Rejects the handshake. */
  abort: (error: Error) => void;
  unanswered: number;
  /** Since when an answer has been awaited and none has come. */
  quietSince: number;
}

/**
 * One connection to one server, made when it is needed. A client serves one socket and is then thrown away, so
 * ioredis never reconnects, queues or resends on our behalf.
 */
export class Link {
  /** Hears that a connection has ended. */
  onDrop: (() => void) | undefined;
  onMessage: ((message: string) => void) | undefined;
  /** When a connection last failed to open. */
  failedAt = -Infinity;
  #connection: Connection | undefined;
  #closed = false;

  constructor(
    private readonly dial: () => Redis,
    private readonly requestTimeout: number,
  ) {}

  /** Identifies the connection that is up, if one is. */
  get connected(): object | undefined {
    return this.#connection?.opening ? undefined : this.#connection;
  }

  send<T>(bound: Bound, command: string, args: Argument[]): Promise<T> {
    if (this.#closed) return Promise.reject(new Error("the connection was closed"));
    const now = performance.now();
    // Not every unanswered request ends in a time-out: a quorum goes on without its silent members.
    this.dropIfQuietSince(now - this.requestTimeout);
    const connection = this.#connection ?? this.#open();
    if (connection.opening) return connection.opening.then(() => this.send(bound, command, args));
    if (now >= bound.deadline) return Promise.reject(new Error("no connection in time"));

    if (connection.unanswered++ === 0) connection.quietSince = now;
    return connection.client.call(command, args).then(
      (reply) => {
        if (--connection.unanswered > 0) connection.quietSince = performance.now();
        return reply as T;
      },
      (error) => {
        if (--connection.unanswered > 0) connection.quietSince = performance.now();
        throw classify(error);
      },
    );
  }

  /** `args` is the number of keys, the keys and the arguments. */
  run<T>(bound: Bound, script: Script, args: Argument[]): Promise<T> {
    return this.send<T>(bound, "evalsha", [script.sha, ...args]).catch((error) => {
      if (!error.message.startsWith("NOSCRIPT")) throw error;
      return this.send<T>(bound, "eval", [script.source, ...args]);
    });
  }

  /** Gives up a connection that has owed an answer, and given none, since before `moment`. */
  dropIfQuietSince(moment: number): void {
    const connection = this.#connection;
    if (!connection || connection.quietSince > moment) return;
    if (connection.opening || connection.unanswered > 0) this.drop();
  }

  drop(cause = new Error("the connection was given up")): void {
    const connection = this.#connection;
    if (!connection) return;
    this.#connection = undefined;
    if (connection.opening) this.failedAt = performance.now();
    connection.abort(classify(cause));
    connection.client.disconnect();
    // A polite close would wait for a peer that may never answer.
    connection.client.stream?.destroy();
    this.onDrop?.();
  }

  close(): void {
    this.#closed = true;
    this.drop();
  }

  #open(): Connection {
    const client = this.dial();
    const connection: Connection = {
      client,
      opening: undefined,
      abort: () => {},
      unanswered: 0,
      quietSince: performance.now(),
    };
    const fail = (error: Error) => this.#connection === connection && this.drop(error);
    // A refused SELECT is only an "error" event, after which the client would go on in database 0.
    client.on("error", fail);
    client.on("end", () => fail(new Error("the server closed the connection")));
    client.on("message", (_channel, message) => this.onMessage?.(message));
    connection.opening = new Promise((resolve, reject) => {
      connection.abort = reject;
      // Version 5 calls itself ready before the handshake is answered; the PING waits for that.
      const ready = client.connect().then(() => client.ping());
      ready.then(() => {
        connection.opening = undefined;
        resolve();
      }, fail);
    });
    this.#connection = connection;
    return connection;
  }
}
