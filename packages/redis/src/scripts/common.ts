/** Lua that every script on a lock starts with. */
export const COMMON = `
local call = redis.call

-- The lock's value, false if it is free, or '' if it is not a string (Redisson keeps a hash).
local function read(lock)
  local value = redis.pcall('GET', lock)
  if type(value) ~= 'table' then return value end
  if not value.err:find('WRONGTYPE') then error(value) end
  return ''
end

-- The token in an exclusive lock's value, if the value is this entry's.
local function token_in(value, entry)
  return value and value:sub(1, #entry) == entry and tonumber(value:sub(#entry + 2))
end

-- Tokens follow the server's clock in microseconds, so they keep rising when the counter is lost.
local function reserve_tokens(counter, count)
  local time = call('TIME')
  local first = time[1] * 1000000 + time[2]
  local last = tonumber(call('SET', counter, string.format('%d', first + count - 1), 'GET'))
  if last and last >= first then
    first = last + 1
    call('SET', counter, string.format('%d', last + count))
  end
  return first
end
`;
