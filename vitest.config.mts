import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: ["packages/*/test/**/*.test.ts", "test-matrix/test/**/*.test.ts"],
    // Tests load the built package as users do. Transforming it would load core a second time.
    server: { deps: { external: [/packages\/[^/]+\/dist\//] } },
    testTimeout: 60_000,
    hookTimeout: 90_000,
  },
});
