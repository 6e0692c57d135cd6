import type { LoadOptions, LockConfig, LockRegistry } from "./config/types.js";

/** Reads a YAML or JSON file, or an object, and connects the backends that its use cases name. */
export async function loadLocks(
  fileOrObject: string | URL | LockConfig,
  options: LoadOptions = {},
): Promise<LockRegistry> {
  // Loaded here, so that programs without a configuration do not pay for the parsers.
  const { load } = require("./config/load.js") as typeof import("./config/load.js");
  return load(fileOrObject, options);
}
