-- What every script begins with, after a line that sets SCHEMA.

-- A user who may not run INFO reads nil.
local function info(section, pattern)
  local text = redis.pcall('INFO', section)
  return type(text) == 'string' and string.match(text, pattern) or nil
end

local function identity()
  return info('server', 'run_id:(%x+)') or '?'
end

local function now_ms()
  local time = redis.call('TIME')
  return time[1] * 1000 + math.floor(time[2] / 1000)
end

local schema = redis.call('GET', 'segment:schema')
if schema ~= SCHEMA then return redis.error_reply('ERR the schema is ' .. (schema or 'absent')) end

-- The policy can change at any time, and an evicted key leaves no sign, so each call asks.
local policy = info('memory', 'maxmemory_policy:(allkeys%S*)')
if policy then return redis.error_reply('ERR maxmemory-policy is ' .. policy) end

