import { expect, test } from "vitest";
import { serveCrowd } from "../../packages/conformance/dist/suite/cases/crowds.js";
import { Stage } from "../../packages/conformance/dist/suite/stage.js";
import { closing, open, serverForTest, times } from "./support.js";

// On etcd a crowd is 10,000 synced writes, one after another.
const SLOW = { timeout: 400_000 };

export function testCrowds(permits, backends) {
  test.for(backends)(
    `on %s, 5,000 callers at once on ${permits} permits are all served, and an unrelated lock is kept`,
    SLOW,
    async (backend) => {
      const stage = new Stage(backend === "memory" ? { url: "memory://" } : await serverForTest(backend));
      closing({ close: () => stage.clear() });
      await serveCrowd(stage, 5_000, permits);
    },
  );
}

export function testSharedCrowds(backends) {
  test.for(backends)(
    "on %s, 5,000 shared waiters behind one holder all hold together",
    SLOW,
    async (backend) => {
      const locks = await open((await serverForTest(backend)).url);
      const writer = await locks.acquire("report");
      const readers = times(5_000, () => locks.acquire("report", { mode: "shared", wait: Infinity }));
      await expect
        .poll(() => locks.inspect("report"), { interval: 250, timeout: 200_000 })
        .toMatchObject({ waiters: 5_000 });
      expect(await writer.release()).toBe(true);
      expect((await Promise.all(readers)).filter(({ held }) => held)).toHaveLength(5_000);
    },
  );
}
