import { conformance } from "lockwright/conformance";
import { test } from "vitest";
import { serverForFile } from "../support.js";

conformance(test, await serverForFile("redis", { query: "client=redis" }));
