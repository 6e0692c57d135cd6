/// <reference lib="esnext.disposable" preserve="true" />
export type { Guarantees, HolderInfo, LockInfo, LockProvider, ProviderOptions, TlsOptions } from "./api.js";
export type * from "./contract.js";
export { createProvider } from "./create-provider.js";
export { LockConfigError, RefusedError } from "./errors.js";
export { decodeDemand, encodeDemand, holdersOf, judge, type Verdict } from "./grant-rule.js";
export { describeHolder } from "./owner.js";
export { loadPeer } from "./peer.js";
