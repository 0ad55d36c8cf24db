-- Adds the readers that are declared, and retires the others.

local declared, now = unpacked(ARGV[1]), clock()
for _, name in ipairs(call('HKEYS', at .. 'readers')) do
  local reader = get('readers', name)
  if reader[4] == 0 then
    reader[4] = now
    put('readers', name, reader)
  end
end
for _, name in ipairs(declared) do
  local reader = get('readers', name) or {0, '', 0, 0}
  reader[4] = 0
  put('readers', name, reader)
end
