-- Options come from the environment. Each hook slows wrk down, so only those asked for are set.
local function option(name) return os.getenv("WRK_" .. name) end

if option("TAGS") then -- walk round this many tags, which the path names by a number at its end
  local requests, turn = {}, 0
  function init()
    for number = 1, tonumber(option("TAGS")) do
      requests[number] = wrk.format(nil, wrk.path .. number)
    end
  end
  function request()
    turn = turn % #requests + 1
    return requests[turn]
  end
end

if option("TRACE") then -- this header has a new value in every request
  local before, after
  local turn = 0
  function init()
    wrk.headers[option("TRACE")] = "00-@-00f067aa0ba902b7-01"
    before, after = wrk.format():match("^(.*)@(.*)$")
  end
  function request()
    turn = turn + 1
    return string.format("%s%032x%s", before, turn, after)
  end
end

if option("KEYS") then -- POST, each time with a new key that begins like this
  local text, turn = nil, 0
  function init() text = wrk.format("POST", nil, { ["Idempotency-Key"] = option("KEYS") .. "@" }) end
  function request()
    turn = turn + 1
    return (text:gsub("@", turn))
  end
end

if option("PAUSE") then -- milliseconds between one connection's requests
  local pause = tonumber(option("PAUSE"))
  function delay() return pause end
end

if option("BODIES") then -- write every body to this file
  local file = io.open(option("BODIES"), "w")
  function response(_, _, body)
    file:write(body, "\n")
    file:flush()
  end
end

function done(summary, latency)
  local errors, points = 0, {}
  for _, count in pairs(summary.errors) do errors = errors + count end
  for _, percentile in ipairs({ 50, 75, 90, 95, 98, 99, 99.5, 99.8, 99.9, 99.95, 99.99 }) do
    table.insert(points, string.format("[%g, %d]", percentile, latency:percentile(percentile)))
  end
  print(string.format(
    '{"requests": %d, "us": %d, "errors": %d, "latency": [%s, [100, %d]]}',
    summary.requests, summary.duration, errors, table.concat(points, ", "), latency.max
  ))
end
