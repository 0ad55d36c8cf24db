-- Answers the cap that it granted, or why not. As `billing.rules.size` and `billing.limits.claim`.

local id, account, key, _, base, step, input_tokens, choices, least_cap, usual_cap, cap, rough, limits =
  unpack(unpacked(ARGV[1]))
local floor, min, max = math.floor, math.min, math.max

-- The month around a day, both as days since 1970. Years here run from March, to end on the leap day.
local function month_around(day)
  local function start_of(month)
    local year = floor(month / 12)
    local leap_days = floor(year / 4) - floor(year / 100) + floor(year / 400)
    return 365 * year + leap_days + floor((153 * (month % 12) + 2) / 5) - 719468
  end
  local month = floor((day + 719468) / 30.436875) + 1
  while start_of(month) > day do
    month = month - 1
  end
  return start_of(month), start_of(month + 1)
end

local function new_window(limit, now)
  local today = floor(now / DAY_MS)
  if limit == 'daily_spend' then
    return {today * DAY_MS, (today + 1) * DAY_MS, 0, 0}
  elseif limit == 'monthly_spend' then
    local first, after = month_around(today)
    return {first * DAY_MS, after * DAY_MS, 0, 0}
  end
  return {now, now + 60000, 0, 0}
end

local taken = get('holds', id)
if taken then
  return {'taken', taken[3], taken[4]}
end
local wallet = get('wallets', account)
if not wallet then
  return {'unknown'}
elseif wallet[SUSPENDED] then
  return {'suspended'}
end

local now = clock()
local budgets = {{left = wallet[BALANCE] + wallet[CREDIT_LIMIT], held = wallet[HELD], fixed = base, step = step}}
local counters = next(limits) and (get('counters', key) or {account, {}})
for limit, allowed in pairs(limits) do
  local window = counters[2][limit]
  if not window or now >= window[2] then
    window = new_window(limit, now)
    counters[2][limit] = window
  end
  local budget = {limit = limit, left = allowed - window[3], held = window[4], fixed = base, step = step}
  if limit == 'requests_per_minute' then
    budget.fixed, budget.step = 1, 0
  elseif limit == 'tokens_per_minute' then
    budget.fixed, budget.step = input_tokens, choices
  end
  budgets[#budgets + 1] = budget
end

for _, budget in ipairs(budgets) do
  if budget.step > 0 then
    local share = floor((floor(budget.left / 20) - budget.fixed) / budget.step)
    local everything = floor((budget.left - budget.fixed) / budget.step)
    cap = min(cap, max(share, min(usual_cap, everything)))
  end
end
cap = max(cap, least_cap)

for _, budget in ipairs(budgets) do
  local free = budget.left - budget.held
  local too_rough = rough and budget.limit ~= 'requests_per_minute' and budget.fixed > floor(free / 100)
  if too_rough or budget.fixed + cap * budget.step > free then
    return {'refused', pack(wallet), counters and pack(counters) or false, now}
  end
end

local claims
if counters then
  claims = {}
  for place = 2, #budgets do
    local budget = budgets[place]
    local window = counters[2][budget.limit]
    if budget.limit == 'requests_per_minute' then
      window[3] = window[3] + 1
    else
      claims[budget.limit] = {window[2], budget.fixed + cap * budget.step}
      window[4] = window[4] + claims[budget.limit][2]
    end
  end
  put('counters', key, counters)
end
local amount = base + cap * step
wallet[HELD] = wallet[HELD] + amount
put('wallets', account, wallet)
put('holds', id, {account, key, cap, amount, claims and next(claims) and claims})
call('ZADD', at .. 'leases', digits(now + ARGV[2]), id)
return cap
