import { script } from "./script.js";

/** Extends exclusive locks. It names no helper key, so it also works while a Cluster slot is half moved. */
export const RENEW = script(`
-- KEYS: locks
-- ARGV: the ttl; then the value that each lock must have
-- Returns the positions, from 0, of the locks that have another value or none
local lost = {}
local values = redis.call('MGET', unpack(KEYS))
for i, lock in ipairs(KEYS) do
  if values[i] == ARGV[i + 1] then
    redis.call('PEXPIRE', lock, ARGV[1])
  else
    lost[#lost + 1] = i - 1
  end
end
return lost
`);
