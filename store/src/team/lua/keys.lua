-- The layout, and what every other part needs. Each function below runs atomically.

-- `redis.call`, which does not exist yet while a library loads.
local call

local function keyed(kind)
  local prefix = 'convoke:' .. kind .. ':'
  return function(name) return prefix .. name end
end

local RUNS = 'convoke:runs'        -- sorted set: run -> the order it was made in
local IDS = 'convoke:ids'          -- sorted set: runs by name, to look up a prefix
local DUE = 'convoke:due'          -- sorted set: unowned run -> when a server should continue it
local UNTIDY = 'convoke:untidy'    -- sorted set: finished or deleted run -> when to move it out of Redis
local MEMBERS = 'convoke:members'  -- sorted set: process -> when its lease ends
local NEEDS = 'convoke:needs'      -- set: the kinds of worker that jobs have waited for
local OFFERS = 'convoke:offers'    -- hash: what a worker can do -> the latest such worker's profile

local project = keyed('project')          -- sorted set: as RUNS, for one folder
local header = keyed('run')               -- hash: cwd, length, summary, owner, token, due, head, archived
local outlines = keyed('outlines')        -- stream: the journal; an id is its length after that row
local payloads = keyed('payloads')        -- stream: the same rows' large texts
local inbox = keyed('inbox')              -- stream: reports and commands that no commit covers yet
local lanes = keyed('lanes')              -- set: the needs of a run's jobs
local holders = keyed('holders')          -- hash: call -> the worker that has its job
local speakers = keyed('speakers')        -- hash: call -> how many entries its transcript has
local writers = keyed('writers')          -- set: the calls that have shared values
local versions = keyed('versions')        -- sorted set, by name: key, version and call of each shared value
local ready = keyed('ready')              -- sorted set, by need: run -> when it last had its turn, in microseconds
local bell = keyed('bell')                -- sorted set, by need: holds one item while jobs wait, to wake a worker
local member = keyed('member')            -- hash: profile, joined, draining, batch, verdicts, graces, spared
local held = keyed('held')                -- hash: a run or a job -> its token, then a job's signals
local state = keyed('state')              -- hash: version, bytes
local pool = keyed('pool')                -- hash, which expires: spender -> its output, and '?' if some is unreported
local presence = keyed('presence')        -- channel: a process subscribes to its own for as long as it lives

local function lane(run, need) return 'convoke:lane:' .. run .. ':' .. need end                  -- list of jobs
local function transcript(run, number) return 'convoke:transcript:' .. run .. ':' .. number end  -- list of batches
local function values(run, number) return 'convoke:values:' .. run .. ':' .. number end          -- hash by key

local TOKEN_BYTES = 16
-- Lua cannot unpack much more than this.
local CHUNK = 2000

local function clock()
  local time = call('TIME')
  return time[1] * 1000 + time[2] / 1000
end

-- As digits. Redis is slow to format a number that a function passes it, so the paths of every job pass none.
local function microseconds()
  local time = call('TIME')
  return time[1] .. string.rep('0', 6 - #time[2]) .. time[2]
end

-- Sends items `first` to `last` to a command that takes any number of them.
local function in_chunks(command, key, items, first, last)
  for from = first, last, CHUNK do
    call(command, key, unpack(items, from, math.min(from + CHUNK - 1, last)))
  end
end

local function has_token(holding, token)
  return holding == token or holding and string.sub(holding, 1, TOKEN_BYTES) == token
end

-- A queued job begins with its call's number, and the time that it was queued.
local function call_of(job)
  return string.format('%d', (struct.unpack('>I4', job)))
end

local function ring(need)
  call('ZADD', bell(need), '0', '')
end

-- A field of the inbox is one letter for what it is, then a call's number.
local function tell_owner(run, field, body)
  call('XADD', inbox(run), '*', field, body or '')
end

local function define(name, flags, callback)
  redis.register_function {
    function_name = LIBRARY .. '_' .. name,
    flags = flags,
    callback = function(_, args)
      call = redis.call
      return callback(args)
    end,
  }
end

local READS = { 'no-writes' }
-- These begin new work, so they are refused when Redis is full.
local BEGINS = {}
-- These go on even then, so that work in flight is kept, and runs can still be stopped and moved out.
local WRITES = { 'allow-oom' }
