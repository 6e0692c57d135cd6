/// <reference lib="esnext.disposable" preserve="true" />
export type * from "../../core/dist/api.js";
export type { DriverFactory } from "../../core/dist/contract.js";
export {
  LockClosedError,
  LockConfigError,
  LockConflictError,
  LockError,
  type LockErrorCode,
  LockLostError,
  LockTimeoutError,
  LockUnavailableError,
  type LossReason,
  StaleTokenError,
} from "../../core/dist/errors.js";
export type { LockEvent } from "../../core/dist/events.js";
export type * from "./config/types.js";
export { connect } from "./connect.js";
export { loadLocks } from "./load-locks.js";
