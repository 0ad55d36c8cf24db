-- Answers the outcome, and the wallet or the entry that explains it.

local id, account, kind, amount, reference = unpack(unpacked(ARGV[1]))
local wallet = get('wallets', account) or (kind == 'credit' and {0, 0, 0, false, false, 0})
if not wallet then
  return {'unknown', false}
end

local stamp = call('HGET', at .. 'stamps', id)
if stamp then
  local first = unpacked(entry_at(stamp))
  if first[3] ~= kind or first[5] ~= amount then
    return {'conflict', pack(first)}
  end
elseif wallet[BALANCE] + amount > MAX_BALANCE or available(wallet) + amount < 0 then
  return {'refused', pack(wallet)}
else
  local now, micros = clock()
  wallet[BALANCE] = wallet[BALANCE] + amount
  call('ZADD', at .. 'accounts', '0', account)
  record(micros, {id, account, kind, now, amount, reference})
end
return {'done', put('wallets', account, wallet)}
