// "#internal": what the other packages of this repository share. Users cannot import it, so it may change.

export { Alarm, backoff, now, pause, sleepUntil, systemClock } from "./driver/clock.js";
export { UNVERIFIED, withFix } from "./driver/findings.js";
export { describeClaim, encodeOwner, WAITERS_SHOWN } from "./driver/owner.js";
export { Batcher } from "./driver/toolkit/batcher.js";
export { chunks } from "./driver/toolkit/chunks.js";
export { type Bound, type ConnectionEvents, Connector } from "./driver/toolkit/connector.js";
export type { Connection } from "./driver/toolkit/dialling.js";
export { type Member, membersOf } from "./driver/toolkit/members.js";
export {
  type Fate,
  type OwnEntry,
  type Place,
  type QueueEntry,
  type QueueReader,
  SharedQueues,
} from "./driver/toolkit/shared-queue.js";
export { onAbort } from "./engine/abort.js";
export { numberCall } from "./engine/acquisition.js";
export { buildProvider, buildSource } from "./engine/build-provider.js";
export { asCurrent, lockedDecorator, readCurrent } from "./engine/decorator.js";
export type { Engine } from "./engine/engine.js";
export { EXPLANATIONS, type HeldLock, NOT_PLAIN } from "./engine/held-lock.js";
export { Provider } from "./engine/provider.js";
export { Reporter } from "./engine/reporter.js";
export { type SingleSource, shifted } from "./engine/single-source.js";
export { GRANT, type Grant, isGrant, type Source } from "./engine/source.js";
export { BACKENDS, type BackendName, backendsWith } from "./input/backends.js";
export {
  ACQUIRE_OPTIONS,
  announcement,
  type Call,
  RECIPE,
  type RecipeMark,
  readCall,
  readMemoArguments,
} from "./input/call.js";
export * from "./input/checks.js";
export { PROVIDER_OPTIONS, readSettings } from "./input/settings.js";
export { placeOf, readTicket, type Stub, type Ticket, writeTicket } from "./input/ticket.js";
export { readFlag, readPem, TLS_OPTIONS } from "./input/tls.js";
export { loginOf, ParsedUrl } from "./input/url.js";
