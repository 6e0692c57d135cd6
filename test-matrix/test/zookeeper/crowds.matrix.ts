import { serverForFile } from "../support.js";
import { testCrowdCosts } from "./crowd-costs.js";

testCrowdCosts(await serverForFile("zookeeper"), [
  [1, 1],
  [200, 1],
]);
