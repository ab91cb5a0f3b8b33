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

-- A replica would answer reads as if all were well. It refuses this write, which changes nothing.
local function is_replica()
  local reply = redis.pcall('HDEL', 'segment:digests', 'none')
  return type(reply) == 'table' and string.find(reply.err, 'READONLY')
end
local REPLICA = redis.error_reply('READONLY this server is a replica')

local function is_sealed(seal)
  local stored = redis.call('HGET', 'segment:record', seal[1])
  return stored and string.match(stored, '^%S+') == seal[2]
end

