export { currentLock, Locked, type LockedDecorator, type LockedOptions } from "./locked.js";
export { bindLocks, LockProviderToken, type Scope, useCaseToken } from "./tokens.js";
