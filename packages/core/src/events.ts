import type { LockLostError, LockUnavailableError } from "./errors.js";

/** What the events of one call to `acquire`, `tryAcquire` or `withLock` have in common. */
interface CallEvent {
  name: string;
  /** The same in every event of one call, and unique in the process. */
  call: number;
}

/**
 * Something that happened in a provider. A call reports `acquiring`, perhaps `queued`, and then either
 * `acquired` or one of `busy`, `timeout` and `failed`. A lock then ends with `released` or `lost`.
 * Times are milliseconds. Later releases may add types.
 */
export type LockEvent = { backend: string } & (
  | (CallEvent & { type: "acquiring"; mode: "exclusive" | "shared" | "counted" })
  | (CallEvent & { type: "queued" })
  | (CallEvent & { type: "acquired"; token: bigint; waited: number })
  | (CallEvent & { type: "busy" | "timeout"; waited: number })
  | (CallEvent & { type: "failed"; error: unknown; waited: number })
  | (CallEvent & { type: "released"; token: bigint; heldFor: number })
  | (CallEvent & { type: "lost"; token: bigint; heldFor: number; error: LockLostError })
  | { type: "renewal-failed"; name?: undefined; error: LockUnavailableError }
  | { type: "warning"; name?: undefined; message: string }
);

/** Wraps a user's listener so that neither its exceptions nor its rejections reach the library. */
export function shielded(listener: (event: LockEvent) => unknown): (event: LockEvent) => void {
  return (event) => {
    try {
      const result = listener(event);
      if (result instanceof Promise) result.catch(() => {});
    } catch {
      // A broken listener must not cost anyone a lock.
    }
  };
}
