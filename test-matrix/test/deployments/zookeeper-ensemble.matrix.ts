import { consensusTests } from "./consensus.js";

await consensusTests("zookeeper-ensemble");
