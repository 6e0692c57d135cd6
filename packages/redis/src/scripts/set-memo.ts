import { COMMON } from "./common.js";
import { script } from "./script.js";

/** Changes a memo for the exclusive holder alone. */
export const SET_MEMO = script(`
-- KEYS: the lock, its memo
-- ARGV: the value that the lock must have; the text, unless it is to be removed; milliseconds, if it expires
-- Returns 1 if the caller holds
${COMMON}
if read(KEYS[1]) ~= ARGV[1] then return 0 end
if ARGV[3] then
  call('SET', KEYS[2], ARGV[2], 'PX', ARGV[3])
elseif ARGV[2] then
  call('SET', KEYS[2], ARGV[2])
else
  call('DEL', KEYS[2])
end
return 1
`);
