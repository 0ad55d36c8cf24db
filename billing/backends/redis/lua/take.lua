-- Answers a reader's next entries and their stamps, and leases them to the taker. A peek only says
-- how old the first is, and how many there are.

local name, taker, limit, lease_ms, peek = unpack(unpacked(ARGV[1]))
local reader, now = get('readers', name) or {0, '', 0, 1}, clock()
if reader[4] ~= 0 then -- whoever takes is a reader, whatever another proxy has declared
  reader[4] = 0
  put('readers', name, reader)
end
if reader[2] ~= taker and reader[3] > now then
  return {}
end
local after = '(' .. digits(reader[1])
local rows = call('ZRANGE', at .. 'entries', after, '+inf', 'BYSCORE', 'LIMIT', 0, peek and 1 or limit, 'WITHSCORES')
if #rows == 0 then
  return {}
elseif peek then
  return {tonumber(rows[2]), call('ZCOUNT', at .. 'entries', after, '+inf')}
end
put('readers', name, {reader[1], taker, now + lease_ms, 0})
return rows
