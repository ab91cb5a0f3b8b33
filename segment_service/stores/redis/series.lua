-- The series contract as one Redis script, so that each call is atomic.
-- ARGV holds the call's name, the series' name and a JSON argument. Numbers travel as text, since
-- cjson would round them. A script is never undone, so each call checks all before it writes.
--
-- segment:heads                   a set of the names
-- segment:head:NAME               a hash: total, revision, state
-- segment:series:NAME:periods     a sorted set of the periods that have counters
-- segment:series:NAME:used:PERIOD a sorted set of scopes, each scored by its counter
-- segment:series:NAME:entries     a hash from an entry's id to its other fields, as JSON
-- segment:series:NAME:order       a sorted set of those ids, which sort as text
-- segment:series:NAME:days        a sorted set of "day TAB id", likewise
-- segment:series:NAME:voids       a hash from an entry's id to the reason
-- segment:series:NAME:keys        a hash from "scope TAB key TAB part" to an entry's id

local calls = {}
local prefix = 'segment:series:' .. ARGV[2] .. ':'
local head = 'segment:head:' .. ARGV[2]

local function holds(condition)
  local found = redis.call('HMGET', head, 'revision', 'total')
  return found[1] == condition.revision and identity() == condition.identity
    and tonumber(found[2] or 0) >= tonumber(condition.least_total)
end

local function used(period, scope)
  return tonumber(redis.call('ZSCORE', prefix .. 'used:' .. period, scope) or 0)
end

local function set_used(period, scope, value)
  redis.call('ZADD', prefix .. 'used:' .. period, string.format('%d', value), scope)
  redis.call('ZADD', prefix .. 'periods', period, period)
end

local function add_entry(id, key, day, fields)
  redis.call('HSET', prefix .. 'entries', id, fields)
  redis.call('ZADD', prefix .. 'order', 0, id)
  redis.call('ZADD', prefix .. 'days', 0, day .. '\t' .. id)
  if key then redis.call('HSET', prefix .. 'keys', key, id) end
end

local function remove_entry(id, key)
  local day = cjson.decode(redis.call('HGET', prefix .. 'entries', id))[3]
  redis.call('ZREM', prefix .. 'days', string.format('%d\t', day) .. id)
  redis.call('HDEL', prefix .. 'entries', id)
  redis.call('HDEL', prefix .. 'voids', id)
  redis.call('ZREM', prefix .. 'order', id)
  if key then redis.call('HDEL', prefix .. 'keys', key) end
end

local function has(hash, field)
  return redis.call('HEXISTS', prefix .. hash, field) == 1
end

local function entries(ids)
  local found = {}
  for _, id in ipairs(ids) do
    local fields = redis.call('HGET', prefix .. 'entries', id)
    if fields then
      found[#found + 1] = {id, fields, redis.call('HGET', prefix .. 'voids', id) or ''}
    end
  end
  return found
end

function calls.read(ask)
  local counters, ids = {}, ask.ids
  for i, counter in ipairs(ask.counters) do counters[i] = used(counter[1], counter[2]) end
  for _, key in ipairs(ask.keys) do
    for part = 0, math.huge do
      local id = redis.call('HGET', prefix .. 'keys', key .. '\t' .. part)
      if not id then break end
      ids[#ids + 1] = id
    end
  end
  return {redis.call('HGETALL', head), identity(), now_ms(), counters, entries(ids)}
end

function calls.draw(ask)
  local now, counters, ids = now_ms(), {}, {}
  if not holds(ask.condition) or now < tonumber(ask.from) or now >= tonumber(ask.to) then return 0 end
  for i, line in ipairs(ask.lines) do
    counters[i] = used(line.period, line.scope) + line.added
    if counters[i] > tonumber(line.most) or counters[i] < tonumber(line.least) then return 0 end
  end
  for i, posting in ipairs(ask.postings) do
    ids[i] = posting.id_start .. string.format('%015d', counters[posting.line] + posting.shift)
    if has('keys', posting.key) or has('entries', ids[i]) then return 0 end
  end
  for i, line in ipairs(ask.lines) do set_used(line.period, line.scope, counters[i]) end
  for i, posting in ipairs(ask.postings) do
    local fields = posting.fields_start .. string.format('%d', now) .. ask.fields_end
    add_entry(ids[i], posting.key, posting.day, fields)
  end
  return {redis.call('HINCRBY', head, 'total', ask.weight), now, counters}
end

local function is_stored(entry)
  local found = entries({entry.id})[1]
  if not found or found[3] ~= (entry.void or '') then return false end
  local stored, asked = cjson.decode(found[2]), cjson.decode(entry.fields)
  return stored[1] == asked[1] and stored[5] == asked[5]
end

local function replace_entries(ask)
  local freed = {entries = {}, keys = {}}
  local function taken(hash, field) return field and not freed[hash][field] and has(hash, field) end
  for _, entry in ipairs(ask.removed) do
    if not is_stored(entry) then return false end
    freed.entries[entry.id], freed.keys[entry.key] = true, true
  end
  for _, entry in ipairs(ask.entries) do
    if taken('entries', entry.id) or taken('keys', entry.key) then return false end
  end
  for _, entry in ipairs(ask.removed) do remove_entry(entry.id, entry.key) end
  for _, entry in ipairs(ask.entries) do
    add_entry(entry.id, entry.key, entry.day, entry.fields)
    if entry.void then redis.call('HSET', prefix .. 'voids', entry.id, entry.void) end
  end
  return true
end

function calls.swap(ask)
  return is_sealed(ask.seal) and replace_entries(ask) and 1 or 0
end

function calls.edit(ask)
  if not (holds(ask.condition) and replace_entries(ask)) then return 0 end
  for _, counter in ipairs(ask.counters) do
    local period, scope = counter[1], counter[2]
    set_used(period, scope, math.max(used(period, scope), tonumber(counter[3])))
  end
  if ask.state then
    redis.call('HSET', head, 'state', ask.state, 'revision', ask.revision)
    redis.call('SADD', 'segment:heads', ARGV[2])
  end
  return {redis.call('HINCRBY', head, 'total', ask.weight)}
end

local function drop(before)
  local periods = redis.call('ZRANGEBYSCORE', prefix .. 'periods', 0, '(' .. before)
  for _, period in ipairs(periods) do
    redis.call('UNLINK', prefix .. 'used:' .. period)
    redis.call('ZREM', prefix .. 'periods', period)
  end
end

function calls.drop(ask)
  if holds(ask.condition) then drop(ask.before) end
end

function calls.erase(ask)
  if not holds(ask.condition) then return end
  drop('inf')
  for _, name in ipairs({'entries', 'order', 'days', 'voids', 'keys'}) do
    redis.call('UNLINK', prefix .. name)
  end
end

function calls.entries(ask)
  local order = prefix .. 'order'
  return entries(redis.call('ZRANGEBYLEX', order, ask.from, ask.to, 'LIMIT', 0, ask.limit))
end

-- Each member, and then 1 if its entry is void.
function calls.days(ask)
  local found = {}
  for _, member in ipairs(redis.call('ZRANGEBYLEX', prefix .. 'days', ask.from, ask.to, 'LIMIT', 0, ask.limit)) do
    found[#found + 1] = member
    found[#found + 1] = redis.call('HEXISTS', prefix .. 'voids', member:sub(10))
  end
  return found
end

if ({read = true, entries = true, days = true})[ARGV[1]] and is_replica() then return REPLICA end
return calls[ARGV[1]](cjson.decode(ARGV[3]))
