local lease_ms, ids = unpack(unpacked(ARGV[1]))
local expiry = digits(clock() + lease_ms)
for _, id in ipairs(ids) do
  call('ZADD', at .. 'leases', 'XX', expiry, id)
end
