-- Answers the outcome, and the wallet.

local account, terms = unpack(unpacked(ARGV[1]))
local wallet = get('wallets', account)
if not wallet then
  return {'unknown', false}
end
local before = pack(wallet)
for name, place in pairs({credit_limit = CREDIT_LIMIT, markup = MARKUP, suspended = SUSPENDED}) do
  if terms[name] ~= nil then
    wallet[place] = terms[name]
  end
end
if available(wallet) < 0 then
  return {'refused', before}
end
return {'done', put('wallets', account, wallet)}
