-- Answers an account's entries from a stamp back, each followed by its own stamp.

local account, newest, limit = unpack(unpacked(ARGV[1]))
local rows = {}
for _, stamp in ipairs(call('ZRANGE', at .. 'history:' .. account, newest, '0', 'BYSCORE', 'REV', 'LIMIT', 0, limit)) do
  rows[#rows + 1] = entry_at(stamp)
  rows[#rows + 1] = stamp
end
return rows
