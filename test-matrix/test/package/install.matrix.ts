import { cpSync, existsSync } from "node:fs";
import { join } from "node:path";
import { test } from "vitest";
import { output } from "../processes.js";
import { root, scratch } from "../support.js";
import { expectToInstall, SLOW, tarball } from "./install.js";

/** The working tree as a repository, with nothing built or installed. */
async function repository() {
  const cwd = scratch();
  const files = (await output("git", ["ls-files", "-z", "--cached", "--others", "--exclude-standard"])).split(
    "\0",
  );
  for (const file of files.filter((file) => file && existsSync(join(root, file))))
    cpSync(join(root, file), join(cwd, file));
  const identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"];
  for (const args of [["init"], ["add", "."], [...identity, "commit", "-m", "test"]])
    await output("git", args, { cwd });
  return `git+file://${cwd}`;
}

test("installed from git with only node-redis, it works by import, require and command", SLOW, async () =>
  expectToInstall(await repository(), "redis", "redis"),
);

test.for(["redis", "etcd", "zookeeper", "mariadb"])(
  "installed from a tarball with only a client for %s, it works by import, require and command",
  SLOW,
  async (topology) => expectToInstall(await tarball(), topology),
);
