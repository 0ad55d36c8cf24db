local name, stamp = unpack(unpacked(ARGV[1]))
local reader = get('readers', name)
if reader and reader[1] < stamp then
  put('readers', name, {stamp, '', 0, reader[4]})
end
