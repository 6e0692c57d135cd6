import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: ["packages/*/test/**/*.test.ts", "test-matrix/test/**/*.test.ts"],
    // Tests load the built package as users do. Transforming it would load core a second time.
    server: { deps: { external: [/packages\/[^/]+\/dist\//] } },
    // Most tests wait for a ttl to pass, so there is room for more workers than cores.
    maxWorkers: 3,
    expect: { poll: { timeout: 15_000, interval: 20 } },
    testTimeout: 60_000,
    hookTimeout: 90_000,
  },
});
