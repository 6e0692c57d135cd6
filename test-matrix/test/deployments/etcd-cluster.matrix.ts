import { consensusTests } from "./consensus.js";

await consensusTests("etcd-cluster");
