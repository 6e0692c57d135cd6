import { conformance } from "lockwright/conformance";
import { test } from "vitest";

conformance(test, { url: "memory://" });
