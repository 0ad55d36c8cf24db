local id, account, key = unpack(unpacked(ARGV[1]))
call('HSET', at .. 'keys', id, key)
call('ZADD', at .. 'owners', '0', account .. '\0' .. id)
