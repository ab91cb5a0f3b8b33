-- The store contract as one Redis script, so that each call is atomic.
-- ARGV[1] names the call and ARGV[2] is its JSON argument. Lua's numbers round above 2^53, so
-- counters travel and compare as decimal text, and only INCRBY does arithmetic on them.

local calls = {}

local function below(a, b)
  return #a < #b or (#a == #b and a < b)
end

-- A row whose counter is gone is no row: INCRBY would start it again from 0.
local function read(tag)
  local counter = redis.call('GET', 'segment:counter:' .. tag)
  local fields = redis.call('HGETALL', 'segment:tag:' .. tag)
  if not counter or #fields == 0 then return nil end
  local row = {biz_tag = tag, max_id = counter}
  for i = 1, #fields, 2 do row[fields[i]] = fields[i + 1] end
  return row
end

local function changed(bucket)
  redis.call('HINCRBY', 'segment:digests', bucket, 1)
end

function calls.reserve(ask)
  local row = read(ask.tag)
  if not row or row.state ~= 'live' or row.disabled ~= '0' or identity() ~= ask.identity
      or tonumber(row.fence_ms) > now_ms()
      or below(row.max_id, ask.mark) or below(ask.last_start, row.max_id) then
    return false
  end
  for name, value in pairs(ask.known) do
    if row[name] ~= value then return false end
  end
  redis.call('INCRBY', 'segment:counter:' .. ask.tag, ask.width)
  if below(row.widest, ask.width) then
    redis.call('HSET', 'segment:tag:' .. ask.tag, 'widest', ask.width)
  end
  changed(row.bucket)
  return redis.call('GET', 'segment:counter:' .. ask.tag)
end

function calls.rows(ask)
  local rows = {}
  local function add(tags)
    for _, tag in ipairs(tags) do rows[#rows + 1] = read(tag) end
  end
  add(ask.tags)
  for _, bucket in ipairs(ask.buckets) do
    add(redis.call('SMEMBERS', 'segment:bucket:' .. bucket))
  end
  return {cjson.encode(rows), identity(), now_ms()}
end

function calls.digests()
  return redis.call('HGETALL', 'segment:digests')
end

function calls.write(changes)
  for _, change in ipairs(changes) do
    local row = read(change.tag)
    if (row and row.revision or false) ~= change.revision then return 0 end
    if row and below(change.most_counter, row.max_id) then return 0 end
  end
  for _, change in ipairs(changes) do
    local counter, row = 'segment:counter:' .. change.tag, 'segment:tag:' .. change.tag
    if below(redis.call('GET', counter) or '', change.max_id) then
      redis.call('SET', counter, change.max_id)
    end
    if below(redis.call('HGET', row, 'widest') or '', change.widest) then
      redis.call('HSET', row, 'widest', change.widest)
    end
    for name, value in pairs(change.edits) do
      if value then redis.call('HSET', row, name, value) else redis.call('HDEL', row, name) end
    end
    redis.call('SADD', 'segment:bucket:' .. change.edits.bucket, change.tag)
    changed(change.edits.bucket)
  end
  return 1
end

function calls.records(prefixes)
  local found = {}
  for _, key in ipairs(redis.call('HKEYS', 'segment:record')) do
    for _, prefix in ipairs(prefixes) do
      if string.sub(key, 1, #prefix) == prefix then
        found[key] = redis.call('HGET', 'segment:record', key)
      end
    end
  end
  return {cjson.encode(found), identity(), now_ms()}
end

-- A record is stored as its version, a space and its JSON.
function calls.put(ask)
  local stored = redis.call('HGET', 'segment:record', ask.key)
  if (stored and string.match(stored, '^%S+')) ~= ask.version then return 0 end
  if ask.key ~= 'store' and not redis.call('HGET', 'segment:record', 'store') then return -1 end
  redis.call('HSET', 'segment:record', ask.key, ask.stored)
  return 1
end

function calls.claims(names)
  local found = {}
  for _, name in ipairs(names) do
    found[name] = redis.call('HGET', 'segment:claim', name) or nil
  end
  return cjson.encode(found)
end

function calls.claims_between(ask)
  local from, to = '(' .. ask.after, '(' .. ask.before
  return calls.claims(redis.call('ZRANGEBYLEX', 'segment:claim:names', from, to, 'LIMIT', 0, ask.limit))
end

local function set_claim(name, text)
  if redis.call('HSET', 'segment:claim', name, text) == 1 then
    redis.call('ZADD', 'segment:claim:names', 0, name)
  end
end

function calls.swap_claims(ask)
  if not is_sealed(ask.seal) then return 0 end
  local texts = {}
  for _, swap in ipairs(ask.swaps) do
    local name, old, new = unpack(swap)
    local stored = redis.call('HGET', 'segment:claim', name)
    if (stored and string.sub(stored, 1, #(old or ''))) ~= old then return 0 end
    texts[name] = new .. (old and string.sub(stored, #old + 1) or '')
  end
  for name, text in pairs(texts) do set_claim(name, text) end
  return 1
end

function calls.append_claims(ask)
  local texts = {}
  for name, more in pairs(is_sealed(ask.seal) and ask.texts or {}) do
    texts[name] = (redis.call('HGET', 'segment:claim', name) or '{}') .. more
    set_claim(name, texts[name])
  end
  return cjson.encode(texts)
end

function calls.delete_claims(names)
  for _, name in ipairs(names) do
    redis.call('HDEL', 'segment:claim', name)
    redis.call('ZREM', 'segment:claim:names', name)
  end
end

local reads = {rows = true, digests = true, records = true, claims = true, claims_between = true}
if reads[ARGV[1]] and is_replica() then return REPLICA end
return calls[ARGV[1]](cjson.decode(ARGV[2]))
