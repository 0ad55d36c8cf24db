-- Answers the wallet, or nil if there is none. A release has only an id and an account.

local id, account, charge, key, model, at_ms, day, figures = unpack(unpacked(ARGV[1]))
local wallet = get('wallets', account)
if not wallet then
  return false
end
local hold = get('holds', id)

local function was_charged()
  -- Its entry may have been folded away. Had it never been charged, its hold would have lapsed.
  return is_recorded(id) or (not hold and at_ms <= wallet[FOLDED_MS] and not is_recorded(id .. LAPSE))
end

local used
if charge and not was_charged() then
  used = {at_ms = at_ms, tokens = figures[2] + figures[3] + figures[4] + figures[5], cost = figures[6]}
end
if hold then
  end_hold(id, hold, wallet, used)
elseif used then
  correct(key, nil, used)
end
if used then
  local taken = math.max(0, math.min(used.cost, available(wallet)))
  local _, micros = clock()
  wallet[BALANCE] = wallet[BALANCE] - taken
  figures[8] = used.cost - taken
  record(micros, {id, account, 'usage', at_ms, 0 - taken, charge})
  count(day, account, key, model, figures)
end
-- Written even for a replay, which gives WAIT a write to wait for.
return put('wallets', account, wallet)
