local now, values = clock(), {}
for place, name in ipairs(unpacked(ARGV[1])) do
  local memo = get('memos', name)
  values[place] = memo and memo[2] > now and memo[1]
end
return values
