import { testCrowds, testSharedCrowds } from "./crowds.js";

testCrowds(200, ["etcd", "zookeeper", "mariadb"]);
testSharedCrowds(["mariadb"]);
