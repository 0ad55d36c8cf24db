local memos, lifetime_ms = unpack(unpacked(ARGV[1]))
local expiry = clock() + lifetime_ms
for name, value in pairs(memos) do
  put('memos', name, {value, expiry})
  call('ZADD', at .. 'expiries', digits(expiry), name)
end
