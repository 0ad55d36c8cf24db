-- Answers the names and figures of the totals from one period to another.

local grain, suffixes, first, last = unpack(unpacked(ARGV[1]))
local names, figures = {}, {}
for _, month in ipairs(call('SMEMBERS', at .. 'months')) do
  if month >= string.sub(first, 1, 7) and month <= string.sub(last, 1, 7) then
    for _, suffix in ipairs(suffixes) do
      local rows = call('HGETALL', at .. grain .. ':' .. month .. suffix)
      for place = 1, #rows, 2 do
        local period = string.sub(rows[place], 1, #last)
        if period >= first and period <= last then
          names[#names + 1], figures[#figures + 1] = rows[place], rows[place + 1]
        end
      end
    end
  end
end
return {pack(names), table.concat(figures)}
