import { AsyncLocalStorage } from "node:async_hooks";
import { type AcquireOptions, type Lock, LockConfigError } from "lockwright";
import { LockProviderToken, type Scope, typedi, useCaseToken } from "./tokens.js";

/** Where the provider comes from, and how to take the lock. */
export interface LockedOptions extends AcquireOptions {
  /** Default: the provider behind `LockProviderToken`. */
  useCase?: string;
  /** Default: typedi's global container. */
  container?: Scope;
}

/** A decorator for async methods, in both of TypeScript's forms. */
export interface LockedDecorator<A extends unknown[]> {
  <M extends (...args: [...A, ...never[]]) => Promise<unknown>>(
    method: M,
    context: ClassMethodDecoratorContext,
  ): M;
  <M extends (...args: [...A, ...never[]]) => Promise<unknown>>(
    target: object,
    key: string | symbol,
    descriptor: TypedPropertyDescriptor<M>,
  ): void;
}

type Method = (this: unknown, ...args: unknown[]) => unknown;

const current = new AsyncLocalStorage<Lock>();

/** Runs a method under `withLock`. `name` is the lock's, or makes it from the method's arguments. */
export function Locked<A extends unknown[] = []>(
  name: string | ((...args: A) => string),
  options: LockedOptions = {},
): LockedDecorator<A> {
  const { useCase, container = typedi.Container, ...acquire } = options;
  const token = useCase === undefined ? LockProviderToken : useCaseToken(useCase);

  const wrap = (method: unknown): Method => {
    if (typeof method !== "function") throw new LockConfigError("@Locked goes on a method.");
    return async function (...args) {
      if (!container.has(token)) {
        const wanted = useCase === undefined ? "default provider" : `provider for the use case "${useCase}"`;
        throw new LockConfigError(
          `@Locked found no ${wanted}. Name it in the configuration, and call bindLocks first.`,
        );
      }
      const lockName = typeof name === "function" ? name(...(args as A)) : name;
      return container
        .get(token)
        .withLock(lockName, acquire, (lock) => current.run(lock, () => method.apply(this, args)));
    };
  };
  const decorate = (first: unknown, second: unknown, descriptor?: PropertyDescriptor) => {
    if (typeof second === "object")
      return wrap((second as DecoratorContext).kind === "method" ? first : undefined);
    return { ...descriptor, value: wrap(descriptor?.value) };
  };
  return decorate as LockedDecorator<A>;
}

/** The lock of the innermost `@Locked` method that is running, for its token and its signal. */
export function currentLock(): Lock {
  const lock = current.getStore();
  if (!lock) throw new LockConfigError("currentLock() works only inside a @Locked method.");
  return lock;
}
