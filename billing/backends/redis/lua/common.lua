-- Comes before every script. A failed script does not roll back, so each checks before it writes.
-- Amounts travel as MessagePack and stay below 2^53, where Lua's numbers are exact.
--
-- The keys of a bucket, which all start with KEYS[1]:
--   wallets          account -> [balance, held, credit limit, markup, suspended, time of latest folded charge]
--   accounts         the names, in order
--   holds, leases    id -> [account, key, cap, amount, claims]; and the ids, by expiry
--   counters         key -> [account, {limit: [starts, ends, used, held]}]
--   entries          [id, account, kind, time, amount, detail], by stamp: microseconds that only rise
--   history:ACCOUNT  the stamps of an account's entries
--   stamps           entry id -> stamp
--   daily:MONTH:ACCOUNT, monthly:MONTH, site:MONTH, months      the totals
--   readers          name -> [stamp confirmed, taker, taken until, retired since]
--   folded, pauses   the stamp that folding has reached; the snapshots that hold it up
--   keys, owners     id -> key; and "ACCOUNT\0ID", in order
--   memos, expiries  name -> [value, expiry]; and the names, by expiry

local call, pack, unpacked, at = redis.call, cmsgpack.pack, cmsgpack.unpack, KEYS[1]
local BALANCE, HELD, CREDIT_LIMIT, MARKUP, SUSPENDED, FOLDED_MS = 1, 2, 3, 4, 5, 6
local MAX_BALANCE, DAY_MS, LAPSE = 8e15, 86400000, ':lapse'

local function digits(number)
  return string.format('%d', number)
end

-- The time in milliseconds, and in microseconds.
local function clock()
  local time = call('TIME')
  local micros = time[1] * 1000000 + time[2]
  return math.floor(micros / 1000), micros
end

local function get(hash, field)
  local packed = call('HGET', at .. hash, field)
  return packed and unpacked(packed)
end

local function put(hash, field, value)
  local packed = pack(value)
  call('HSET', at .. hash, field, packed)
  return packed
end

local function available(wallet)
  return wallet[BALANCE] + wallet[CREDIT_LIMIT] - wallet[HELD]
end
