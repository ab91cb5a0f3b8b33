-- Brings an empty database, or one of formats 1 and 2, to schema 0003. Returns 1 if it did.
--
-- A server of those formats checks the schema only at its start, and would make a missing key
-- again. So each key that its writes begin with moves, and a string takes its place.

local found = redis.call('GET', 'segment:schema')
if found and found >= '0003' then return 0 end

local function move_hash(old, new, edit)
  local flat, fields = redis.call('HGETALL', old), {}
  for i = 1, #flat, 2 do fields[flat[i]] = flat[i + 1] end
  for name, value in pairs(edit and edit(fields) or fields) do
    redis.call('HSET', new, name, value)
  end
  redis.call('SET', old, 'moved')
end

local function as_tag(row)
  row.term, row.identity = row.identity ~= '?' and row.identity or nil, nil
  row.state = ({witnessed = 'live', unverified = 'unchecked'})[row.state] or row.state
  row.witnessed = row.state and (row.witnessed or '0')
  return row
end

local function as_records(records)
  local renamed = {}
  for key, value in pairs(records) do renamed[key:gsub('^expiring%-token/', 'token/')] = value end
  return renamed
end

local function index_by_day(prefix)
  local flat = redis.call('HGETALL', prefix .. 'entries')
  for i = 1, #flat, 2 do
    redis.call('ZADD', prefix .. 'days', 0, string.format('%d\t', cjson.decode(flat[i + 1])[3]) .. flat[i])
  end
end

if found then
  for bucket = 0, 255 do
    for _, tag in ipairs(redis.call('SMEMBERS', 'segment:bucket:' .. bucket)) do
      move_hash('segment:row:' .. tag, 'segment:tag:' .. tag, as_tag)
    end
  end
  for _, name in ipairs(redis.call('SMEMBERS', 'segment:series')) do
    move_hash('segment:series:' .. name .. ':head', 'segment:head:' .. name)
    redis.call('SADD', 'segment:heads', name)
    index_by_day('segment:series:' .. name .. ':')
  end
  redis.call('SET', 'segment:series', 'moved')
  move_hash('segment:records', 'segment:record', as_records)
  move_hash('segment:claims', 'segment:claim')
  for _, name in ipairs(redis.call('HKEYS', 'segment:claim')) do
    redis.call('ZADD', 'segment:claim:names', 0, name)
  end
end
redis.call('SET', 'segment:schema', '0003')
return 1
