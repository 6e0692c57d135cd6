import { testCrowds, testSharedCrowds } from "./crowds.js";

testCrowds(1, ["memory", "redis", "etcd", "zookeeper", "postgres", "mariadb"]);
testCrowds(200, ["memory", "redis", "postgres"]);
testSharedCrowds(["postgres"]);
