export { checkHistory } from "./history/check.js";
export type * from "./history/history.js";
export { FaultNetwork, type Routable } from "./proxy/fault-network.js";
export { type Endpoint, FaultProxy, type ProxyCounters } from "./proxy/fault-proxy.js";
export { conformance, conformanceCases, type TestFunction } from "./suite/index.js";
export type { ConformanceCase, Subject } from "./suite/subject.js";
