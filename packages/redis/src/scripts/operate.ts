import { COMMON } from "./common.js";
import { QUEUE } from "./queue.js";
import { script } from "./script.js";

/** Runs a batch of operations on claims. A name without a queue never opens one. */
export const OPERATE = script(`
-- KEYS: the token counter; then a lock and its queue for each operation
-- ARGV: the prefix of the inbox channels; then a verb, an entry and a ttl for each operation
-- Returns one reply for each: a number, or a list that starts with a word
${COMMON}
${QUEUE}
local counter, channels, count = KEYS[1], ARGV[1], (#KEYS - 1) / 2
local next_token

local function operate(lock, queue, verb, entry, ttl, remaining)
  local quiet = call('EXISTS', queue) == 0
  if verb == 'release' then
    local held = token_in(read(lock), entry) and call('DEL', lock)
    if quiet then return held or 0 end
    -- A hand-off takes tokens above those reserved here, which must not be used after it.
    next_token = nil
    local waiters = open_queue(lock, queue, counter, channels)
    if not held then return waiters.withdraw(entry) end
    waiters.settle()
    return 1
  end
  if quiet and (verb == 'join' or verb == 'try') and entry:sub(5, 5) == 'x' then
    local token = next_token or reserve_tokens(counter, remaining)
    next_token = token + 1
    if call('SET', lock, string.format('%s %d', entry, token), 'NX', 'PX', ttl) then return token end
  end
  next_token = nil
  local waiters = open_queue(lock, queue, counter, channels)
  if verb == 'renew' then return waiters.renew(entry, tonumber(ttl)) end
  return waiters.attempt(verb, entry, tonumber(ttl))
end

local replies = {}
for i = 1, count do
  local ok, reply =
    pcall(operate, KEYS[2 * i], KEYS[2 * i + 1], ARGV[3 * i - 1], ARGV[3 * i], ARGV[3 * i + 1], count - i + 1)
  replies[i] = ok and reply or { 'error', type(reply) == 'table' and reply.err or reply }
end
return replies
`);
