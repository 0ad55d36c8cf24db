-- For the scripts that read or write history.

local function head()
  return tonumber(call('ZRANGE', at .. 'entries', '-1', '-1', 'WITHSCORES')[2]) or 0
end

local function entry_at(stamp)
  return call('ZRANGE', at .. 'entries', stamp, stamp, 'BYSCORE')[1]
end

local function is_recorded(id)
  return call('HEXISTS', at .. 'stamps', id) == 1
end

local function record_at(stamp, entry)
  call('ZADD', at .. 'entries', stamp, pack(entry))
  call('ZADD', at .. 'history:' .. entry[2], stamp, stamp)
  call('HSET', at .. 'stamps', entry[1], stamp)
end

local function record(micros, entry)
  record_at(digits(math.max(micros, head() + 1)), entry)
end

local function add_figures(hash, field, figures)
  local sums = get(hash, field)
  if sums then
    for place = 1, #figures do
      sums[place] = sums[place] + figures[place]
    end
  end
  put(hash, field, sums or figures)
  return sums
end

local function count(day, account, key, model, figures)
  local month, series = string.sub(day, 1, 7), '\0' .. account .. '\0' .. key .. '\0' .. model
  add_figures('daily:' .. month .. ':' .. account, day .. series, figures)
  add_figures('monthly:' .. month, month .. series, figures)
  if not add_figures('site:' .. month, day .. '\0\0\0' .. model, figures) then
    call('SADD', at .. 'months', month)
  end
end
