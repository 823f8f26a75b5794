-- Jobs: a lane for each run and need, claims that take the runs in turn, and the writes of a job's holder.

-- A claim takes no more lanes once it is this large.
local CLAIM_BYTES = 4 * 1024 * 1024

local function enqueue(run, need, jobs, first, last)
  in_chunks('RPUSH', lane(run, need), jobs, first, last)
  if call('ZADD', ready(need), 'NX', clock(), run) == 1 then
    call('SADD', lanes(run), need)
    call('SADD', NEEDS, need)
  end
  ring(need)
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

-- Gives a list of runs and their jobs, or false to a worker that may take none.
define('claim', BEGINS, function(args)
  local worker, token, wanted = args[1], args[2], tonumber(args[3])
  local standing = call('HMGET', member(worker), 'joined', 'draining')
  local allowed = standing[1] and not standing[2]
  local turns, waiting, claimed, leases, bytes = {}, {}, {}, {}, 0
  for i = 4, #args do
    local runs = call('ZRANGE', ready(args[i]), 0, wanted, 'WITHSCORES')
    waiting[args[i]] = #runs / 2
    for j = 1, #runs, 2 do turns[#turns + 1] = { args[i], runs[j], tonumber(runs[j + 1]) } end
  end
  table.sort(turns, function(a, b) return a[3] < b[3] end)

  for i, turn in ipairs(turns) do
    if not allowed or wanted == 0 or bytes > CLAIM_BYTES then break end
    local need, run = turn[1], turn[2]
    local jobs, numbers = call('LPOP', lane(run, need), math.ceil(wanted / (#turns - i + 1))), {}
    if call('EXISTS', lane(run, need)) == 1 then
      call('ZADD', ready(need), clock(), run)
    else
      call('ZREM', ready(need), run)
      waiting[need] = waiting[need] - 1
    end
    for j, job in ipairs(jobs) do
      numbers[2 * j - 1], numbers[2 * j] = call_of(job), worker
      leases[#leases + 1] = run .. ' ' .. numbers[2 * j - 1]
      leases[#leases + 1] = token
      bytes = bytes + #job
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
  call('HDEL', header(name), 'owner')
  local due = call('HGET', header(name), 'due')
  if due then call('ZADD', DUE, due, name) end
  -- Commands for a run at rest must not wait there for its next owner.
  if call('HEXISTS', header(name), 'summary') == 1 then call('DEL', inbox(name)) end
end

local function take_all_back(process, why)
  for _, name in ipairs(call('HKEYS', held(process))) do take_back(process, name, why) end
end

local WRITE_ARGS = 7

-- A batch of writes, each of: kind, run, call, token, body and two more values. Gives a letter for each: `+` if it
-- was made, `-` if its lease has ended, and `~` if the head has moved on.
define('write', WRITES, function(args)
  local worker, batch = args[1], tonumber(args[2])
  local last = call('HMGET', member(worker), 'batch', 'verdicts', 'joined')
  local last_batch = tonumber(last[1])
  if last_batch == batch then return last[2] end
  if not last[3] or (last_batch and last_batch > batch) then return string.rep('-', (#args - 2) / WRITE_ARGS) end
  -- Redis has lost writes that it had acknowledged, so a transcript could be left with a gap.
  if last_batch and last_batch < batch - 1 then take_all_back(worker, 's') end

  local jobs, verdicts, ended, runs = {}, {}, {}, {}
  for i = 3, #args, WRITE_ARGS do jobs[#jobs + 1] = args[i + 1] .. ' ' .. args[i + 2] end
  for n, holding in ipairs(call('HMGET', held(worker), unpack(jobs))) do
    local kind, run, number, token, body, first, second = unpack(args, 3 + (n - 1) * WRITE_ARGS, 2 + n * WRITE_ARGS)
    verdicts[n] = '+'
    if not has_token(holding, token) then
      verdicts[n] = '-'
    elseif kind == 't' then
      call('RPUSH', transcript(run, number), body)
      call('HINCRBY', speakers(run), number, first)
    elseif kind == 'v' then
      put_value(run, number, first, latest(run, first) + 1, body)
    elseif kind == 'm' and (call('HGET', header(run), 'head') or '') ~= first then
      verdicts[n] = '~'
    else
      if kind == 'm' then call('HSET', header(run), 'head', second) end
      runs[run] = runs[run] or { reports = {}, ended = {} }
      local news = runs[run]
      table.insert(news.reports, (kind == 'p' and 'p' or 'e') .. number)
      table.insert(news.reports, body)
      if kind ~= 'p' then
        table.insert(news.ended, number)
        table.insert(ended, jobs[n])
      end
    end
  end
  for run, news in pairs(runs) do
    call('XADD', inbox(run), '*', unpack(news.reports))
    if #news.ended > 0 then call('HDEL', holders(run), unpack(news.ended)) end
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
