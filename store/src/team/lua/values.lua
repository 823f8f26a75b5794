-- A run's shared values. Each call keeps its own write to a key, so taking one back uncovers the write before it.

local VERSION_DIGITS = 16

local function key_prefix(key)
  return #key .. ':' .. key
end

local function latest(run, key)
  local prefix = key_prefix(key)
  local found = call('ZREVRANGEBYLEX', versions(run), '(' .. prefix .. ':', '[' .. prefix, 'LIMIT', 0, 1)[1]
  if not found then return 0 end
  return tonumber(string.sub(found, #prefix + 1, #prefix + VERSION_DIGITS)), string.sub(found, #prefix + VERSION_DIGITS + 1)
end

local function unlist(run, number, key, stored)
  call('ZREM', versions(run), key_prefix(key) .. string.sub(stored, 1, VERSION_DIGITS) .. number)
end

local function put_value(run, number, key, version, value)
  local before = call('HGET', values(run, number), key)
  if before then unlist(run, number, key, before) end
  local digits = string.format('%016d', version)
  call('HSET', values(run, number), key, digits .. value)
  call('ZADD', versions(run), 0, key_prefix(key) .. digits .. number)
  call('SADD', writers(run), number)
end

local function undo_values(run, number)
  local written = call('HGETALL', values(run, number))
  for i = 1, #written, 2 do unlist(run, number, written[i], written[i + 1]) end
  call('DEL', values(run, number))
end

define('get_value', READS, function(args)
  local run, key = args[1], args[2]
  local _, number = latest(run, key)
  return number and string.sub(call('HGET', values(run, number), key), VERSION_DIGITS + 1)
end)

define('values_of', READS, function(args)
  local written, writes = call('HGETALL', values(args[1], args[2])), {}
  for i = 1, #written, 2 do
    local stored = written[i + 1]
    writes[#writes + 1] = { written[i], string.sub(stored, 1, VERSION_DIGITS), string.sub(stored, VERSION_DIGITS + 1) }
  end
  return writes
end)

define('load_state', READS, function(args)
  local stored = call('HMGET', state(args[1]), 'version', 'bytes')
  return { stored[1] or 0, stored[2] or '' }
end)

define('swap_state', WRITES, function(args)
  local key, version = state(args[1]), tonumber(args[2])
  if tonumber(call('HGET', key, 'version') or 0) ~= version then return 0 end
  call('HSET', key, 'version', version + 1, 'bytes', args[3])
  return 1
end)

define('charge_pool', WRITES, function(args)
  local key, spender, output, unreported, life_ms = pool(args[1]), args[2], args[3], args[4], args[5]
  local others, before, marked = {}, '0', ''
  local shares = call('HGETALL', key)
  for i = 1, #shares, 2 do
    local digits, mark = string.match(shares[i + 1], '(%d+)(.*)')
    if shares[i] == spender then
      before, marked = digits, mark
    else
      others[#others + 1] = { digits, #mark }
    end
  end
  local share = (tonumber(output) > tonumber(before) and output or before) .. (unreported == '1' and '?' or marked)
  if share ~= before .. marked then
    call('HSET', key, spender, share)
    call('PEXPIRE', key, life_ms)
  end
  return others
end)
