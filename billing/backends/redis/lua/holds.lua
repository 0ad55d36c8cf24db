-- For the scripts that end a hold. As `billing.limits.correct`.

-- `used` is nil, or what the call came to: {at_ms, tokens, cost}.
local function correct(key, claims, used)
  local counters = get('counters', key)
  if not counters then
    return
  end
  for limit, window in pairs(counters[2]) do
    local counts
    if claims then
      local claim = claims[limit]
      counts = claim and claim[1] == window[2]
      if counts then
        window[4] = window[4] - claim[2]
      end
    else
      counts = used.at_ms >= window[1] and limit ~= 'requests_per_minute'
    end
    if counts and used then
      window[3] = math.min(window[3] + (limit == 'tokens_per_minute' and used.tokens or used.cost), MAX_BALANCE)
    end
  end
  put('counters', key, counters)
end

local function end_hold(id, hold, wallet, used)
  wallet[HELD] = wallet[HELD] - hold[4]
  call('HDEL', at .. 'holds', id)
  call('ZREM', at .. 'leases', id)
  if hold[5] then
    correct(hold[2], hold[5], used)
  end
end
