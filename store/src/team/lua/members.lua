-- Processes: joining, staying, leaving, and being given up for dead.

-- A longer gap between two sweeps means that Redis or the sweeper was away.
local OUTAGE_MS = 2000
-- A coordinator that comes and goes must not keep a dead worker's jobs from moving for ever.
local MOST_GRACES = 3
-- Taking a run from a coordinator that is only reconnecting costs a replay and nothing else.
local COORDINATOR_GRACE_MS = 1000

local function is_connected(process)
  return call('PUBSUB', 'NUMSUB', presence(process))[2] > 0
end

local function remove(process, why)
  take_all_back(process, why)
  call('DEL', member(process))
  call('ZREM', MEMBERS, process)
end

-- Joins or renews. Gives whether the process is to drain, and all that it holds; or false if it is not subscribed.
define('attend', WRITES, function(args)
  local process, lease, draining, profile, offer = args[1], tonumber(args[2]), args[3], args[4], args[5]
  if not is_connected(process) then return false end
  local now = math.floor(clock())
  if call('ZADD', MEMBERS, now + lease, process) == 1 then
    call('HSET', member(process), 'joined', now)
    if offer ~= '' then
      call('HSET', member(process), 'profile', profile)
      call('HSET', OFFERS, offer, struct.pack('>I8', now) .. profile)
    end
  end
  call('HDEL', member(process), 'graces', 'spared')
  if draining == '1' then call('HSET', member(process), 'draining', 1) end
  return { call('HEXISTS', member(process), 'draining'), call('HGETALL', held(process)) }
end)

define('release', WRITES, function(args)
  local process, name, token = args[1], args[2], args[3]
  if has_token(call('HGET', held(process), name), token) then take_back(process, name, 's') end
end)

define('leave', WRITES, function(args)
  remove(args[1], 's')
end)

-- Removes the processes that have closed their connections or let their leases run out. Gives the time, which the
-- next sweep passes back unless it has had to reconnect.
define('sweep', WRITES, function(args)
  local now, lease = math.floor(clock()), tonumber(args[2])
  local after_outage = now - tonumber(args[1]) > OUTAGE_MS
  local members = call('ZRANGE', MEMBERS, 0, -1, 'WITHSCORES')
  for i = 1, #members, 2 do
    local process = members[i]
    if after_outage and call('HINCRBY', member(process), 'graces', 1) <= MOST_GRACES then
      local is_worker = call('HEXISTS', member(process), 'profile') == 1
      call('HSET', member(process), 'spared', now + (is_worker and lease or COORDINATOR_GRACE_MS))
      call('ZADD', MEMBERS, now + lease, process)
    elseif tonumber(members[i + 1]) < now then
      remove(process, 'l')
    elseif not is_connected(process) and tonumber(call('HGET', member(process), 'spared') or 0) < now then
      remove(process, 'l')
    end
  end
  return now
end)

define('workers', READS, function(args)
  local members, workers = call('ZRANGE', MEMBERS, 0, -1, 'WITHSCORES'), {}
  for i = 1, #members, 2 do
    local process = members[i]
    local profile, joined, draining = unpack(call('HMGET', member(process), 'profile', 'joined', 'draining'))
    if profile then
      local seen = members[i + 1] - args[1]
      workers[#workers + 1] = { process, profile, call('HLEN', held(process)), draining or 0, joined, seen }
    end
  end
  return workers
end)

define('drain', WRITES, function(args)
  if call('EXISTS', member(args[1])) == 1 then
    call('HSET', member(args[1]), 'draining', 1)
    call('PUBLISH', presence(args[1]), '')
  end
end)

define('offers', READS, function()
  return call('HVALS', OFFERS)
end)
