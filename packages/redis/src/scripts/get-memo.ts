import { script } from "./script.js";

/** A script and not a bare GET, so that it follows redirections as the others do. */
export const GET_MEMO = script(`
-- KEYS: a memo
return redis.call('GET', KEYS[1])
`);
