import type { Layout } from "./layout.js";
import { type Argument, type Bound, classify } from "./link.js";
import type { Router } from "./router.js";
import { OPERATE } from "./scripts/operate.js";

/** `join` queues if it must; `try` never does; `check` only looks for an entry that is already there. */
export type Verb = "join" | "try" | "check" | "renew" | "release";

/** A number is a token or, for a release, whether the entry was there. */
export type Reply =
  | number
  | ["queued", place: number, millisToNextExpiry: number, holderIsOurs: 0 | 1]
  | ["conflict", permits: number]
  | ["busy" | "void"];

/** One step of one claim. */
export interface Operation {
  verb: Verb;
  name: string;
  slot: number;
  entry: string;
  ttl: number;
}

interface Pending {
  operation: Operation;
  bound: Bound;
  resolve(reply: Reply): void;
  reject(error: Error): void;
}

/** Larger batches leave the server and this process waiting for each other in turn. */
const BATCH = 32;

/** The arguments of the OPERATE script, for operations in one slot. */
export function operateArguments(layout: Layout, slot: number, operations: Operation[]): Argument[] {
  const args: Argument[] = [1 + 2 * operations.length, layout.counter(slot)];
  for (const { name } of operations) args.push(layout.lock(name), layout.queue(name, slot));
  args.push(layout.channels);
  for (const { verb, entry, ttl } of operations) args.push(verb, entry, ttl);
  return args;
}

/** Sends the operations of one tick as one script call for each slot, in order. */
export class Batcher {
  readonly #batches = new Map<number, Pending[]>();

  constructor(
    private readonly router: Router,
    private readonly layout: Layout,
  ) {}

  submit(operation: Operation, bound: Bound): Promise<Reply> {
    return new Promise((resolve, reject) => {
      if (this.#batches.size === 0) process.nextTick(this.#flush);
      const pending = { operation, bound, resolve, reject };
      const batch = this.#batches.get(operation.slot);
      if (!batch) this.#batches.set(operation.slot, [pending]);
      else if (batch.push(pending) === BATCH) this.#send(operation.slot, batch.splice(0));
    });
  }

  readonly #flush = (): void => {
    for (const [slot, batch] of this.#batches) if (batch.length > 0) this.#send(slot, batch);
    this.#batches.clear();
  };

  #send(slot: number, batch: Pending[]): void {
    // An attempt that goes out late with the others is swept up like any whose outcome is unknown.
    const { bound } = batch.reduce((a, b) => (b.bound.deadline > a.bound.deadline ? b : a));
    const operations = batch.map(({ operation }) => operation);
    this.router
      .run<(Reply | ["error", string])[]>(
        slot,
        bound,
        OPERATE,
        operateArguments(this.layout, slot, operations),
      )
      .then(
        (replies) => {
          replies.forEach((reply, index) => {
            if (typeof reply === "number" || reply[0] !== "error") batch[index]?.resolve(reply);
            else {
              const error = classify(new Error(reply[1]));
              batch[index]?.reject(error);
              this.router.failed(error);
            }
          });
        },
        (error) => {
          for (const { reject } of batch) reject(error);
        },
      );
  }
}
