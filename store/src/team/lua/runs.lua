-- Runs: their owners, their journals, their lists, and moving them out of Redis.

-- How long a coordinator has to tidy a run away before another may try.
local TIDY_PATIENCE_MS = 60000
-- A larger summary of a finished run is read from its archive.
local SUMMARY_BYTES = 4096

local function become_owner(run, process, token)
  call('HSET', header(run), 'owner', process, 'token', token)
  call('HSET', held(process), run, token)
  call('ZREM', DUE, run)
end

-- `due` is a time, `-` for never, or empty to leave it as it is.
local function set_due(run, due)
  if due == '-' then call('HDEL', header(run), 'due') elseif due ~= '' then call('HSET', header(run), 'due', due) end
end

local function add_row(run, length, outline, payload)
  call('XADD', outlines(run), length, '', outline)
  call('XADD', payloads(run), length, '', payload)
end

local NOT_JOINED = 'this process has yet to rejoin it'

define('create', BEGINS, function(args)
  local run, process, token, cwd, due, outline, payload = unpack(args)
  if call('EXISTS', member(process)) == 0 then return redis.error_reply('TRYAGAIN ' .. NOT_JOINED) end
  if call('EXISTS', header(run)) == 1 or call('ZSCORE', UNTIDY, run) then return 0 end
  local place = call('INCR', 'convoke:made')
  call('ZADD', RUNS, place, run)
  call('ZADD', project(cwd), place, run)
  call('ZADD', IDS, 0, run)
  call('HSET', header(run), 'cwd', cwd, 'length', 1)
  add_row(run, 1, outline, payload)
  set_due(run, due)
  become_owner(run, process, token)
  return 1
end)

-- Gives the journal's length, and each job of an earlier owner with the need that it waits for, if it still waits.
define('own', WRITES, function(args)
  local run, process, token = args[1], args[2], args[3]
  if call('EXISTS', member(process)) == 0 then return redis.error_reply('TRYAGAIN ' .. NOT_JOINED) end
  local length, owner = unpack(call('HMGET', header(run), 'length', 'owner'))
  if not length or owner then return false end
  become_owner(run, process, token)

  local jobs = {}
  for _, number in ipairs(call('HKEYS', holders(run))) do jobs[#jobs + 1] = { number, false } end
  for _, need in ipairs(call('SMEMBERS', lanes(run))) do
    for _, job in ipairs(call('LRANGE', lane(run, need), 0, -1)) do jobs[#jobs + 1] = { call_of(job), need } end
  end
  for _, entry in ipairs(call('XRANGE', inbox(run), '-', '+')) do
    for i = 1, #entry[2], 2 do
      local ended = string.match(entry[2][i], '^[els](%d+)$')
      if ended then jobs[#jobs + 1] = { ended, false } end
    end
  end
  return { length, jobs }
end)

-- One commit. After its fixed arguments come sections, each a letter, a count and that many values.
define('append', WRITES, function(args)
  local run, token, before, after, unread, due, summary, finished = unpack(args, 1, 8)
  local length, owners_token, rested = unpack(call('HMGET', header(run), 'length', 'token', 'summary'))
  if length ~= before or owners_token ~= token then return 0 end
  call('HSET', header(run), 'length', after)
  if unread ~= '' then call('XTRIM', inbox(run), 'MINID', unread) end
  if rested then call('HDEL', header(run), 'summary') end
  set_due(run, due)

  local at = 9
  while at <= #args do
    local kind, first = args[at], at + 2
    local last = first + args[at + 1] - 1
    if kind == 'r' then
      add_row(run, unpack(args, first, last))
    elseif kind == 'j' then
      enqueue(run, args[first], args, first + 1, last)
    elseif kind == 'l' then
      open_lane(run, args[first])
    elseif kind == 's' then
      signal(run, args, first, last)
    elseif kind == 'w' then
      local calls = {}
      for i = first, last do calls[args[i]] = true end
      withdraw(run, calls)
    elseif kind == 'u' then
      undo_values(run, args[first])
    elseif kind == 'v' then
      put_value(run, unpack(args, first, last))
    end
    at = last + 1
  end

  if summary ~= '' then
    drop_jobs(run)
    call('HDEL', header(run), 'head')
    call('HSET', header(run), 'summary', summary)
    if finished == '1' then call('ZADD', UNTIDY, 0, run) end
  end
  return 1
end)

define('send', WRITES, function(args)
  if call('HEXISTS', header(args[1]), 'owner') == 1 then tell_owner(args[1], 'c0', args[2]) end
end)

define('list', READS, function(args)
  local prefix, cwd, skip, limit = args[1], args[2], tonumber(args[3]), tonumber(args[4])
  local index, runs = cwd == '' and RUNS or project(cwd), {}
  if prefix == '' then
    runs = call('ZRANGE', index, '+inf', '-inf', 'BYSCORE', 'REV', 'LIMIT', skip, limit)
  else
    local found, places = {}, {}
    for _, run in ipairs(call('ZRANGE', IDS, '[' .. prefix, '(' .. prefix .. '\255', 'BYLEX')) do
      places[run] = tonumber(call('ZSCORE', index, run))
      if places[run] then found[#found + 1] = run end
    end
    table.sort(found, function(a, b) return places[a] > places[b] end)
    for i = skip + 1, math.min(#found, skip + limit) do runs[#runs + 1] = found[i] end
  end
  for i, run in ipairs(runs) do runs[i] = { run, unpack(call('HMGET', header(run), 'length', 'summary', 'archived')) } end
  return runs
end)

-- Gives how many entries there are from `from` on, and batches that end with them; or false if the run is not here.
define('transcript', READS, function(args)
  local run, number, from = args[1], args[2], args[3]
  local length, archived = unpack(call('HMGET', header(run), 'length', 'archived'))
  if archived or not length then return false end
  local count = (call('HGET', speakers(run), number) or 0) - from
  return count > 0 and { count, call('LRANGE', transcript(run, number), -count, -1) } or { 0, {} }
end)

define('due', READS, function()
  return call('ZRANGE', DUE, '-inf', clock(), 'BYSCORE')
end)

-- The run is gone at once for every reader. What it leaves behind is for `tidy`.
define('delete', WRITES, function(args)
  local run, token = args[1], args[2]
  local process, owners_token = unpack(call('HMGET', header(run), 'owner', 'token'))
  if owners_token ~= token then return 0 end
  call('HDEL', held(process), run)
  drop_jobs(run)
  for _, index in ipairs { RUNS, IDS, DUE, project(call('HGET', header(run), 'cwd')) } do call('ZREM', index, run) end
  call('UNLINK', header(run), outlines(run), payloads(run))
  call('ZADD', UNTIDY, 0, run)
  return 1
end)

define('next_untidy', WRITES, function()
  local run = call('ZRANGE', UNTIDY, '-inf', clock(), 'BYSCORE', 'LIMIT', 0, 1)[1]
  if run then call('ZADD', UNTIDY, clock() + TIDY_PATIENCE_MS, run) end
  return run
end)

define('set_archived', WRITES, function(args)
  local key = header(args[1])
  if call('EXISTS', key) == 0 then return end
  call('HSET', key, 'archived', 1)
  if call('HSTRLEN', key, 'summary') > SUMMARY_BYTES then call('HDEL', key, 'summary') end
end)

-- Removes some of what an archived or deleted run has left, so that Redis is never held up for long. Gives whether
-- that was the last of it.
define('tidy', WRITES, function(args)
  local run = args[1]
  local spoke, wrote = call('HRANDFIELD', speakers(run), CHUNK), call('SPOP', writers(run), CHUNK)
  for _, number in ipairs(spoke) do call('UNLINK', transcript(run, number)) end
  in_chunks('HDEL', speakers(run), spoke, 1, #spoke)
  for _, number in ipairs(wrote) do call('UNLINK', values(run, number)) end
  call('UNLINK', outlines(run), payloads(run), versions(run))
  return (#spoke < CHUNK and #wrote < CHUNK) and 1 or 0
end)

-- A run that was deleted while it was being archived needs another round, to remove the archive.
define('tidied', WRITES, function(args)
  local run, existed = args[1], tonumber(args[2])
  if call('EXISTS', header(run)) == existed then call('ZREM', UNTIDY, run) else call('ZADD', UNTIDY, 0, run) end
end)
