-- Stores a page of records, once per token.

local token, records = unpack(unpacked(ARGV[1]))
if call('SET', at .. 'restored', token, 'GET') == token then
  return
end
local _, micros = clock()
local store = {total = count}

function store.wallet(account, wallet)
  put('wallets', account, wallet)
  call('ZADD', at .. 'accounts', '0', account)
end

function store.hold(id, hold, expiry)
  put('holds', id, hold)
  call('ZADD', at .. 'leases', digits(expiry), id)
end

function store.entry(entry)
  record(math.min(entry[4] * 1000, micros), entry)
  if entry[3] == 'folded' then
    local wallet = get('wallets', entry[2])
    wallet[FOLDED_MS] = math.max(wallet[FOLDED_MS], entry[4])
    put('wallets', entry[2], wallet)
  end
end

function store.bookmark(name)
  put('readers', name, {head(), '', 0, 0})
end

function store.counters(key, counters)
  put('counters', key, counters)
end

function store.memo(name, value, expiry)
  put('memos', name, {value, expiry})
  call('ZADD', at .. 'expiries', digits(expiry), name)
end

for _, item in ipairs(records) do
  store[item[1]](unpack(item, 2))
end
