/// <reference lib="esnext.disposable" preserve="true" />
export type {
  Fence,
  Guarantees,
  HolderInfo,
  LockInfo,
  LockProvider,
  ProviderOptions,
  TlsOptions,
} from "./api.js";
export type * from "./contract.js";
export { createProvider, urlOrClient } from "./create-provider.js";
export { LockConfigError, RefusedError, StaleTokenError } from "./errors.js";
export { tokenOf } from "./fence.js";
export { decodeDemand, encodeDemand, holdersOf, judge, type Verdict } from "./grant-rule.js";
export { describeHolder } from "./owner.js";
export { loadPeer } from "./peer.js";
export { addressesOf, formatAddress } from "./url.js";
