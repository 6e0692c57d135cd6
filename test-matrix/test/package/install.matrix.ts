import { test } from "vitest";
import { expectToInstall, SLOW, tarball } from "./install.js";

test.for(["redis", "etcd", "zookeeper", "mariadb"])(
  "installed from a tarball with only a client for %s, it works by import, require and command",
  SLOW,
  async (topology) => expectToInstall(await tarball(), topology),
);
