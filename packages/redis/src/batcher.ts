import type { Layout } from "./layout.js";
import { type Argument, type Bound, classify } from "./link.js";
import type { Router } from "./router.js";
import { OPERATE } from "./scripts/operate.js";
import { OPERATE_ONE } from "./scripts/operate-one.js";
import type { Script } from "./scripts/script.js";

/** `join` queues if it must; `try` never does; `check` only looks for an entry that is already there. */
export type Verb = "join" | "try" | "check" | "renew" | "release";

/** A number is a token or, for a release, whether the entry was there. */
export type Reply =
  | number
  | ["queued", place: number, millisToNextExpiry: number, holderIsOurs: 0 | 1]
  | ["conflict", permits: number]
  | ["busy" | "void"];

type Outcome = Reply | ["error", message: string];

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

/** The arguments of the OPERATE script, for operations with one slot, verb and ttl. */
export function operateArguments(layout: Layout, operations: Operation[]): Argument[] {
  const { slot, verb, ttl } = operations[0] as Operation;
  const args: Argument[] = [1 + 2 * operations.length, layout.counter(slot)];
  for (const { name } of operations) args.push(layout.lock(name));
  for (const { name } of operations) args.push(layout.queue(name, slot));
  for (const { entry } of operations) args.push(entry);
  args.push(verb, ttl, layout.channels);
  return args;
}

/**
 * Sends each run of like operations in one tick as one script call; those of one slot keep their order. An operation
 * that finds nothing else under way does not wait for company.
 */
export class Batcher {
  readonly #batches = new Map<number, Pending[]>();
  #inFlight = 0;
  /** Resolves when the callers of the last batch that was answered have had their turn. */
  #turn: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly router: Router,
    private readonly layout: Layout,
  ) {}

  submit(operation: Operation, bound: Bound): Promise<Reply> {
    if (this.#inFlight === 0 && this.#batches.size === 0) return this.#run(OPERATE_ONE, [operation], bound);
    return new Promise((resolve, reject) => {
      if (this.#batches.size === 0) process.nextTick(this.#flush);
      const { slot, verb, ttl } = operation;
      const pending = { operation, bound, resolve, reject };
      const batch = this.#batches.get(slot);
      const first = batch?.[0]?.operation;
      if (batch && batch.length < BATCH && first?.verb === verb && first.ttl === ttl) batch.push(pending);
      else {
        if (batch) this.#send(batch);
        this.#batches.set(slot, [pending]);
      }
    });
  }

  readonly #flush = (): void => {
    for (const batch of this.#batches.values()) this.#send(batch);
    this.#batches.clear();
  };

  readonly #landed = (): void => {
    this.#inFlight--;
  };

  #run<T>(script: Script, operations: Operation[], bound: Bound): Promise<T> {
    const { slot } = operations[0] as Operation;
    const reply = this.router.run<T>(slot, bound, script, operateArguments(this.layout, operations));
    this.#inFlight++;
    reply.then(this.#landed, this.#landed);
    return reply;
  }

  #send(batch: Pending[]): void {
    // An attempt that goes out late with the others is swept up like any whose outcome is unknown.
    const { bound, resolve, reject } = batch.reduce((a, b) => (b.bound.deadline > a.bound.deadline ? b : a));
    const operations = batch.map(({ operation }) => operation);
    if (batch.length === 1) this.#run<Reply>(OPERATE_ONE, operations, bound).then(resolve, reject);
    else {
      this.#run<Outcome[]>(OPERATE, operations, bound).then(
        (outcomes) => {
          this.#turn = this.#turn.then(() => this.#deliver(batch, outcomes));
        },
        (error) => {
          for (const pending of batch) pending.reject(error);
        },
      );
    }
  }

  /** One batch a tick, so that the server works on what its callers ask next while the others are served. */
  #deliver(batch: Pending[], outcomes: Outcome[]): Promise<void> {
    outcomes.forEach((outcome, index) => {
      if (typeof outcome === "number" || outcome[0] !== "error") batch[index]?.resolve(outcome);
      else {
        const error = classify(new Error(outcome[1]));
        batch[index]?.reject(error);
        this.router.failed(error);
      }
    });
    return new Promise((resolve) => process.nextTick(resolve));
  }
}
