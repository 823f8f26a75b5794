-- Jobs: a lane for each run and need, claims that take the runs in turn, and the writes of a job's holder.

-- A claim takes no more lanes once it is this large.
local CLAIM_BYTES = 4 * 1024 * 1024

local function enqueue(run, need, jobs, first, last)
  in_chunks('RPUSH', lane(run, need), jobs, first, last)
  if call('ZADD', ready(need), 'NX', microseconds(), run) == 1 then ring(need) end
end

local function open_lane(run, need)
  call('SADD', lanes(run), need)
  call('SADD', NEEDS, need)
end

-- Takes these calls' jobs out of the run's lanes, and tells the owner that they never began.
local function withdraw(run, calls)
  for _, need in ipairs(call('SMEMBERS', lanes(run))) do
    local jobs, kept = call('LRANGE', lane(run, need), 0, -1), {}
    for _, job in ipairs(jobs) do
      if calls[call_of(job)] then tell_owner(run, 's' .. call_of(job)) else kept[#kept + 1] = job end
    end
    if #kept < #jobs then
      call('DEL', lane(run, need))
      in_chunks('RPUSH', lane(run, need), kept, 1, #kept)
      if #kept == 0 then call('ZREM', ready(need), run) end
    end
  end
end

local function wake(workers)
  for worker in pairs(workers) do call('PUBLISH', presence(worker), '') end
end

-- `signals` holds pairs of a call and a signal. A job that still waits is withdrawn, whatever the signal.
local function signal(run, signals, first, last)
  local workers, waiting = {}, {}
  for i = first, last, 2 do
    local number = signals[i]
    local worker = call('HGET', holders(run), number)
    if worker then
      local job = run .. ' ' .. number
      call('HSET', held(worker), job, call('HGET', held(worker), job) .. signals[i + 1])
      workers[worker] = true
    else
      waiting[number] = true
    end
  end
  if next(waiting) then withdraw(run, waiting) end
  wake(workers)
end

local function drop_jobs(run)
  for _, need in ipairs(call('SMEMBERS', lanes(run))) do
    call('UNLINK', lane(run, need))
    call('ZREM', ready(need), run)
  end
  local leases, workers = call('HGETALL', holders(run)), {}
  for i = 1, #leases, 2 do
    call('HDEL', held(leases[i + 1]), run .. ' ' .. leases[i])
    workers[leases[i + 1]] = true
  end
  wake(workers)
  call('UNLINK', lanes(run), holders(run), inbox(run))
end

local function by_turn(a, b) return tonumber(a[3]) < tonumber(b[3]) end

-- Gives a list of runs and their jobs, or false to a worker that may take none.
define('claim', BEGINS, function(args)
  local worker, token, wanted = args[1], args[2], tonumber(args[3])
  local standing = call('HMGET', member(worker), 'joined', 'draining')
  local allowed = standing[1] and not standing[2]
  local turns, waiting, claimed, leases, bytes = {}, {}, {}, {}, 0
  for i = 4, #args do
    local runs = call('ZRANGE', ready(args[i]), '0', args[3], 'WITHSCORES')
    if #runs > 0 then waiting[args[i]] = #runs / 2 end
    for j = 1, #runs, 2 do turns[#turns + 1] = { args[i], runs[j], runs[j + 1] } end
  end
  table.sort(turns, by_turn)

  for i, turn in ipairs(turns) do
    if not allowed or wanted == 0 or bytes > CLAIM_BYTES then break end
    local need, run = turn[1], turn[2]
    local key, share, prefix = lane(run, need), math.ceil(wanted / (#turns - i + 1)), run .. ' '
    local jobs, numbers = call('LPOP', key, string.format('%d', share)), {}
    if #jobs == share and call('EXISTS', key) == 1 then
      call('ZADD', ready(need), microseconds(), run)
    else
      call('ZREM', ready(need), run)
      waiting[need] = waiting[need] - 1
    end
    local leased = #leases
    for j = 1, #jobs do
      local number = call_of(jobs[j])
      numbers[2 * j - 1], numbers[2 * j] = number, worker
      leases[leased + 2 * j - 1], leases[leased + 2 * j] = prefix .. number, token
      bytes = bytes + #jobs[j]
    end
    call('HSET', holders(run), unpack(numbers))
    claimed[#claimed + 1] = { run, jobs }
    wanted = wanted - #jobs
  end
  if #leases > 0 then call('HSET', held(worker), unpack(leases)) end
  -- The bell that woke this worker must go on to wake the next.
  for need, runs in pairs(waiting) do
    if runs > 0 then ring(need) end
  end
  return allowed and claimed
end)

-- Takes from a process a run or job that it holds. `why` is what a job's owner is told.
local function take_back(process, name, why)
  call('HDEL', held(process), name)
  local run, number = string.match(name, '^(.*) (%d+)$')
  if run then
    call('HDEL', holders(run), number)
    return tell_owner(run, why .. number)
  end
  call('HDEL', header(name), 'owner', 'token')
  local due = call('HGET', header(name), 'due')
  if due then call('ZADD', DUE, due, name) end
  -- Commands for a run at rest must not wait there for its next owner.
  if call('HEXISTS', header(name), 'summary') == 1 then call('DEL', inbox(name)) end
end

local function take_all_back(process, why)
  for _, name in ipairs(call('HKEYS', held(process))) do take_back(process, name, why) end
end

local WRITE_ARGS = 5

-- A batch of writes: its size, the name of each one's job, and then for each its kind, call, token, body and a detail.
-- Gives a letter for each: `+` if it was made, `-` if its lease has ended, and `~` if the head has moved on.
define('write', WRITES, function(args)
  local worker, batch, count = args[1], tonumber(args[2]), tonumber(args[3])
  local last = call('HMGET', member(worker), 'batch', 'verdicts', 'joined')
  local last_batch = tonumber(last[1])
  if last_batch == batch then return last[2] end
  if not last[3] or (last_batch and last_batch > batch) then return string.rep('-', count) end
  -- Redis has lost writes that it had acknowledged, so a transcript could be left with a gap.
  if last_batch and last_batch < batch - 1 then take_all_back(worker, 's') end

  local holdings, verdicts, ended, runs = call('HMGET', held(worker), unpack(args, 4, 3 + count)), {}, {}, {}
  for n = 1, count do
    local name, at = args[3 + n], 4 + count + (n - 1) * WRITE_ARGS
    local kind, number, token, body, detail = args[at], args[at + 1], args[at + 2], args[at + 3], args[at + 4]
    local run = string.sub(name, 1, -2 - #number)
    verdicts[n] = '+'
    if not has_token(holdings[n], token) then
      verdicts[n] = '-'
    elseif kind == 't' then
      call('RPUSH', transcript(run, number), body)
      call('HINCRBY', speakers(run), number, detail)
    elseif kind == 'v' then
      put_value(run, number, detail, latest(run, detail) + 1, body)
    elseif kind == 'm' and (call('HGET', header(run), 'head') or '') ~= string.match(detail, '^%S*') then
      verdicts[n] = '~'
    else
      if kind == 'm' then call('HSET', header(run), 'head', string.match(detail, '%S*$')) end
      runs[run] = runs[run] or { {}, {} }
      local reports, numbers = runs[run][1], runs[run][2]
      local reported = #reports
      reports[reported + 1], reports[reported + 2] = (kind == 'p' and 'p' or 'e') .. number, body
      if kind ~= 'p' then numbers[#numbers + 1], ended[#ended + 1] = number, name end
    end
  end
  for run, news in pairs(runs) do
    call('XADD', inbox(run), '*', unpack(news[1]))
    if #news[2] > 0 then call('HDEL', holders(run), unpack(news[2])) end
  end
  if #ended > 0 then call('HDEL', held(worker), unpack(ended)) end
  verdicts = table.concat(verdicts)
  call('HSET', member(worker), 'batch', args[2], 'verdicts', verdicts)
  return verdicts
end)

define('queues', READS, function()
  local queues = {}
  for _, need in ipairs(call('SMEMBERS', NEEDS)) do
    local depth, oldest = 0, math.huge
    for _, run in ipairs(call('ZRANGE', ready(need), 0, -1)) do
      local _, queued_at = struct.unpack('>I4I8', call('LINDEX', lane(run, need), 0))
      depth, oldest = depth + call('LLEN', lane(run, need)), math.min(oldest, queued_at)
    end
    if depth > 0 then queues[#queues + 1] = { need, depth, oldest } end
  end
  return queues
end)
