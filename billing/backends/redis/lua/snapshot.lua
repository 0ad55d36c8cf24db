-- Pauses the folding, and answers what must be of one instant: wallets, holds, leases, readers and head.

local token, pause_ms = unpack(unpacked(ARGV[1]))
call('ZADD', at .. 'pauses', digits(clock() + pause_ms), token)
return {
  call('HGETALL', at .. 'wallets'),
  call('HGETALL', at .. 'holds'),
  call('ZRANGE', at .. 'leases', '0', '-1', 'WITHSCORES'),
  call('HGETALL', at .. 'readers'),
  head(),
}
