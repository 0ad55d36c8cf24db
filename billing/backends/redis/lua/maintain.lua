-- Lapses holds, forgets memos and folds old usage, up to `size` of each. Answers 1 if more is due.

local retention_ms, size, fold_size = unpack(unpacked(ARGV[1]))
local now, micros = clock()

local function due(zset)
  return call('ZRANGE', at .. zset, '-inf', digits(now), 'BYSCORE', 'LIMIT', '0', digits(size))
end

local function lapse(id)
  local hold = get('holds', id)
  local wallet = get('wallets', hold[1])
  end_hold(id, hold, wallet)
  put('wallets', hold[1], wallet)
  if not is_recorded(id) and not is_recorded(id .. LAPSE) then
    record(micros, {id .. LAPSE, hold[1], 'lapse', now, 0, hold[4]})
  end
end

-- The entries that are past their retention, and that no reader and no snapshot still needs.
local function foldable(limit)
  local after, last = '(' .. (call('GET', at .. 'folded') or '0'), micros - retention_ms * 1000
  if call('ZCOUNT', at .. 'entries', after, digits(last)) == 0 then
    return {}
  end
  call('ZREMRANGEBYSCORE', at .. 'pauses', '-inf', digits(now))
  if call('EXISTS', at .. 'pauses') == 1 then
    return {}
  end
  for _, packed in ipairs(call('HVALS', at .. 'readers')) do
    local reader = unpacked(packed)
    if reader[4] == 0 or now < reader[4] + retention_ms then
      last = math.min(last, reader[1])
    end
  end
  return call('ZRANGE', at .. 'entries', after, digits(last), 'BYSCORE', 'LIMIT', '0', digits(limit), 'WITHSCORES')
end

local function erase(stamp, entry)
  call('ZREMRANGEBYSCORE', at .. 'entries', stamp, stamp)
  call('ZREM', at .. 'history:' .. entry[2], stamp)
  call('HDEL', at .. 'stamps', entry[1])
end

-- The folded entry for an entry's account and day, taken out of the history until `fold` puts it back.
local function day_for(entry, days)
  local id = 'folded_' .. math.floor(entry[4] / DAY_MS) .. '_' .. entry[2]
  if not days[id] then
    local stamp = call('HGET', at .. 'stamps', id)
    days[id] = {stamp = stamp, entry = stamp and unpacked(entry_at(stamp)) or {id, entry[2], 'folded', 0, 0, 0}}
    if stamp then
      erase(stamp, days[id].entry)
    end
  end
  return days[id]
end

local function fold(rows)
  local days = {}
  for place = 1, #rows, 2 do
    local entry, stamp = unpacked(rows[place]), digits(rows[place + 1])
    -- A charge that came after its lapse stays: without it, a replay would look like that late charge.
    if entry[3] == 'usage' and not is_recorded(entry[1] .. LAPSE) then
      local day = day_for(entry, days)
      if day.entry[5] + entry[5] >= -9e15 then
        erase(stamp, entry)
        day.stamp, day.entry[4], day.entry[5] = stamp, math.max(day.entry[4], entry[4]), day.entry[5] + entry[5]
      end
    end
  end
  for _, day in pairs(days) do
    local wallet = get('wallets', day.entry[2])
    wallet[FOLDED_MS] = math.max(wallet[FOLDED_MS], day.entry[4])
    put('wallets', day.entry[2], wallet)
    record_at(day.stamp, day.entry)
  end
  call('SET', at .. 'folded', digits(rows[#rows]))
end

local lapsed, forgotten = due('leases'), due('expiries')
for _, id in ipairs(lapsed) do
  lapse(id)
end
if #forgotten > 0 then
  call('HDEL', at .. 'memos', unpack(forgotten))
  call('ZREM', at .. 'expiries', unpack(forgotten))
end
local rows = foldable(math.max(fold_size, 1))
if #rows > 0 and fold_size > 0 then
  fold(rows)
end
return #lapsed == size or #forgotten == size or #rows / 2 >= math.max(fold_size, 1)
