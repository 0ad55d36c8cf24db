-- Prolongs a snapshot's pause, and answers its next entries; or nil, if folding has resumed meanwhile.

local token, pause_ms, after, last, limit = unpack(unpacked(ARGV[1]))
if not call('ZSCORE', at .. 'pauses', token) then
  return false
end
call('ZADD', at .. 'pauses', digits(clock() + pause_ms), token)
return call('ZRANGE', at .. 'entries', '(' .. digits(after), digits(last), 'BYSCORE', 'LIMIT', 0, limit, 'WITHSCORES')
